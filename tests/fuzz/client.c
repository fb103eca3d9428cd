/* What the client reads: the ids in an ELF file, a drop-in's request after a `?`, or else a
 * server's reply, as OpTrack's archive. */
#include <dirent.h>
#include <elf.h>
#include <sys/socket.h>

#include "client/files/companion_ids.h"
#include "client/http/plain.h"
#include "client/jobs/optrack.h"
#include "client/symbolizer/questions.h"
#include "tests/fuzz/fuzz.h"

static void check_id(const struct ts_id *id)
{
	struct ts_id parsed;
	ts_fuzz_succeeds(ts_id_parse(ts_text_of(id->text), &parsed));
	TS_REQUIRE(strcmp(parsed.text, id->text) == 0);
}

static void read_ids(struct ts_text input)
{
	ts_cleanup_close int fd = ts_fuzz_file(input);
	ts_cleanup(ts_elf_identity_deinit) struct ts_elf_identity elf;
	if (ts_fuzz_refused(ts_elf_identity_init(&elf, fd, "the input")))
		return;
	if (*elf.build_id.text)
		check_id(&elf.build_id);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	for (size_t i = 0; i < elf.section_count; i++) {
		struct ts_elf_extent section = ts_elf_identity_section(&elf, i);
		ts_fuzz_is_one_line(section.name);
		size_t size = ts_elf_identity_read(&elf, &section, 64, &bytes).size;
		TS_REQUIRE(!size || (size <= section.size && section.offset <= input.size - size &&
				     memcmp(bytes.data, input.data + section.offset, size) == 0));
	}
	struct ts_debuglink link;
	if (ts_find_debuglink(&elf, &link))
		TS_REQUIRE(*link.name && strlen(link.name) < input.size);
	struct ts_id id;
	if (ts_read_dwz_id(&elf, &id))
		check_id(&id);
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector ids = { 0 };
	ts_fuzz_succeeds(ts_read_dwo_ids(&elf, &ids));
	bytes.size = 0;
	ts_read_llvm_dwo_source(&elf, "/build/a.dwo", &bytes);
}

static bool lies_in(struct ts_text part, struct ts_text whole)
{
	return !part.size ||
	       (part.data >= whole.data && part.data + part.size <= whole.data + whole.size);
}

static void read_question(struct ts_text line)
{
	for (enum ts_original original = 0; original <= TS_GNU_ADDR2LINE; original++) {
		struct ts_question question = { 0 };
		const char *complaint = ts_question_read(original, line, &question);
		TS_REQUIRE(!complaint || question.kind == TS_ASK_NOTHING);
		TS_REQUIRE(lies_in(question.module, line) && lies_in(question.symbol, line));
		TS_REQUIRE(!question.is_build_id || ts_is_build_id(question.module));
		TS_REQUIRE(original == TS_GNU_ADDR2LINE || question.kind == TS_ASK_NOTHING ||
			   question.module.size);
	}
}

static struct ts_text reply;

static struct ts_error *exchange(struct ts_client *client)
{
	int ends[2];
	TS_REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	ts_cleanup_close int server = ends[1];
	TS_REQUIRE(write(server, reply.data, reply.size) >= 0 && shutdown(server, SHUT_WR) == 0);
	ts_cleanup(ts_plain_http_deinit) struct ts_plain_http http = {
		.fd = ends[0], .name = "the server", .host = "localhost", .prefix = ""
	};
	struct ts_http_request request = { .method = "GET",
					   .target = "/",
					   .output = &client->output };
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	struct ts_error *err = ts_plain_http_exchange(&http, &request, &response);
	TS_REQUIRE(!err || http.fd < 0);
	if ((err = ts_output_end_reply(request.output, err)))
		return err;
	TS_REQUIRE(response.status >= 200 && response.status <= 999);
	TS_REQUIRE(response.headers.size + response.body.size <= reply.size);
	ts_client_count_misses(client, &response);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer warning = { 0 };
	for (struct ts_text rest = ts_buffer_view(&response.headers);
	     ts_next_warning(&rest, &warning);)
		TS_REQUIRE(warning.size < reply.size);
	return NULL;
}

/* A server can only make files of OpTrack's, and a failure leaves none. */
static void check_and_remove(const char *folder, bool failed)
{
	DIR *listing = opendir(folder);
	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
			continue;
		TS_REQUIRE(!failed &&
			   ts_text_starts_with(ts_text_of(entry->d_name), TS_TEXT("optrack_")));
		TS_REQUIRE(unlinkat(dirfd(listing), entry->d_name, 0) == 0);
	}
	closedir(listing);
	TS_REQUIRE(rmdir(folder) == 0);
}

static void read_reply(struct ts_text input)
{
	static const char folder[] = "unpacked";
	struct ts_client client = { 0 };
	ts_fuzz_succeeds(ts_server_create("unix:never-opened", &client.server));
	reply = input;
	ts_cleanup_error struct ts_error *err = ts_optrack_unpack(&client, folder, exchange);
	check_and_remove(folder, err);
	ts_server_destroy(client.server);
}

void ts_fuzz(struct ts_text input)
{
	if (ts_text_starts_with(input, TS_TEXT(ELFMAG)))
		read_ids(input);
	else if (ts_fuzz_skip(&input, TS_TEXT("?")))
		read_question(input);
	else
		read_reply(input);
}
