#include "client/jobs/early_lookup.h"

#include <dwarf.h>

#include "client/files/background_upload.h"
#include "client/files/companions.h"
#include "client/files/digest_memo.h"
#include "client/path.h"
#include "common/clock.h"
#include "common/lending.h"

enum {
	/* A smaller file is sent and indexed in about 30 ms. One with split units stands for more.
	 */
	MIN_SIZE = 8 << 20,
	MIN_SIZE_IF_SPLIT = 256 << 10,
	/* About what it takes to send and index a file whole. */
	NANOSECONDS_A_BYTE = 2,
	NANOSECONDS_A_BYTE_IF_SPLIT = 500,
	MAX_ADDRESSES_SIZE = 20 << 10,
};

struct ts_early_lookup {
	struct ts_client *client;
	struct ts_local_file files[TS_MAX_LENT_FILES];
	size_t count, unit_files;
	struct ts_companion_search search;
	bool has_searched, has_asked;
	int64_t time_left; /* Early answers may cost as much as the whole index, and no more. */
};

void ts_early_lookup_destroy(struct ts_early_lookup *early)
{
	if (!early)
		return;
	ts_companion_search_deinit(&early->search);
	while (early->count)
		ts_local_file_close(&early->files[--early->count]);
	free(early);
}

/* By its first unit. Before DWARF 5, only split units have a table of addresses. */
static bool is_split(const struct ts_elf_identity *elf)
{
	enum {
		HEAD_SIZE = 7
	};
	struct ts_elf_extent units;
	if (!ts_elf_identity_find(elf, ".debug_addr", &units) ||
	    !ts_elf_identity_find(elf, ".debug_info", &units))
		return false;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	struct ts_cursor head = ts_elf_identity_read(elf, &units, HEAD_SIZE, &bytes);
	ts_cursor_u32(&head);
	uint16_t version = ts_cursor_u16(&head);
	return version == 4 || (version == 5 && ts_cursor_u8(&head) == DW_UT_skeleton);
}

/* 0 if the file is not worth it. */
static int64_t time_to_index(const struct ts_local_file *file)
{
	const char *setting = getenv("TRACESYM_EARLY_SIZE");
	uint64_t size = file->status.st_size, least;
	if (setting && ts_parse_size(ts_text_of(setting), &least))
		return size < least ? 0 : INT64_MAX;
	if (size < MIN_SIZE_IF_SPLIT)
		return 0;
	ts_cleanup(ts_elf_identity_deinit) struct ts_elf_identity elf = { 0 };
	ts_cleanup_error struct ts_error *err = ts_elf_identity_init(&elf, file->fd, file->name);
	if (!err && is_split(&elf))
		return (int64_t)size * NANOSECONDS_A_BYTE_IF_SPLIT;
	return err || size < MIN_SIZE ? 0 : (int64_t)size * NANOSECONDS_A_BYTE;
}

struct ts_error *ts_early_lookup_create(struct ts_client *client, const char *path,
					struct ts_early_lookup **ret)
{
	*ret = NULL;
	ts_cleanup(ts_local_file_close) struct ts_local_file file = { 0 };
	struct ts_error *err =
		ts_server_borrows(client->server) ? ts_local_file_open(path, &file) : NULL;
	int64_t time = file.name ? time_to_index(&file) : 0;
	if (!time || ts_digest_memo_may_have(&file))
		return err;
	if (!(*ret = malloc(sizeof(**ret))))
		return &ts_enomem;
	**ret = (struct ts_early_lookup){ client, { file }, 1, .time_left = time };
	file = (struct ts_local_file){ 0 };
	return NULL;
}

const struct ts_local_file *ts_early_lookup_file(const struct ts_early_lookup *early)
{
	return early->files;
}

/* False unless it finds more. The daemon wants split units only once it has all else. */
static bool find_wanted(struct ts_early_lookup *early, const struct ts_response *response)
{
	ts_cleanup_json json_t *reply = ts_response_json(response);
	const json_t *wants = json_object_get(reply, "wants");
	ts_cleanup_error struct ts_error *err = NULL;
	if (!json_array_size(wants) ||
	    (!early->has_searched &&
	     (err = ts_companion_search_init(&early->search, &early->client->arguments,
					     early->files))))
		return false;
	early->has_searched = true;
	const char *role = ts_json_member(json_array_get(wants, 0), "role");
	bool are_units = role && strcmp(role, "dwo") == 0;
	for (size_t before = early->count, position = 0;;) {
		ts_cleanup(ts_companion_batch_deinit) struct ts_companion_batch batch = { 0 };
		if ((err = ts_companion_search_next(&early->search, wants, &position, &batch)) ||
		    batch.count > TS_MAX_LENT_FILES - early->count ||
		    (early->unit_files && !are_units))
			return false;
		if (!batch.count)
			return early->count > before;
		memcpy(early->files + early->count, batch.files,
		       batch.count * sizeof(*batch.files));
		early->count += batch.count;
		early->unit_files += are_units ? batch.count : 0;
		batch.count = 0;
	}
}

static bool ask_once(const struct ts_early_lookup *early, const char *target,
		     struct ts_text addresses, struct ts_response *response)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer whole = { 0 };
	ts_buffer_string(&whole, target);
	ts_query_add(&whole, "name", ts_path_base(early->files->name));
	ts_buffer_format(&whole, "&unit_files=%zu", early->unit_files);
	struct ts_http_request request = { .method = "POST",
					   .target = ts_buffer_c_string(&whole),
					   .parts = &(struct ts_body_part){ .text = addresses },
					   .part_count = 1,
					   .lent_files = early->files,
					   .lent_count = early->count };
	/* Whatever is wrong, the usual way meets it too, and says it. */
	ts_cleanup_error struct ts_error *err =
		ts_server_send(early->client->server, &request, response);
	for (size_t i = 0; i < early->count && !err; i++)
		err = ts_local_file_check_unchanged(&early->files[i]);
	return !err;
}

bool ts_early_lookup_ask(struct ts_early_lookup *early, const char *target,
			 struct ts_text addresses, struct ts_response *response)
{
	if (early->time_left <= 0 || addresses.size > MAX_ADDRESSES_SIZE ||
	    ts_digest_memo_may_have(early->files))
		return false;
	/* Beforehand, since a driver may lose patience and kill this process. */
	if (!early->has_asked)
		ts_upload_in_background(early->client, early->files);
	early->has_asked = true;
	int64_t start = ts_now();
	do {
		if (!ask_once(early, target, addresses, response))
			return false;
	} while (response->status != 200 && find_wanted(early, response));
	early->time_left -= ts_now() - start;
	return response->status == 200;
}
