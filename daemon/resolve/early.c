#include "daemon/resolve/early.h"

#include <stdio.h>
#include <zstd.h>

#include "daemon/index/protocol.h"
#include "daemon/resolve/internal.h"

enum {
	MAX_PLANNED_FILES = 3, /* A program, its debug file and their dwz file. */
	MAX_IMAGE_SIZE = 64 << 20,
};

struct loan {
	struct ts_resolver *resolver;
	const struct ts_early_question *question;
	struct ts_unstored_file files[MAX_PLANNED_FILES];
	size_t count;
	struct ts_indexer_input_vector inputs;
	int stored[MAX_PLANNED_FILES];
	size_t stored_count;
};

static void loan_deinit(struct loan *loan)
{
	for (size_t i = 0; i < MAX_PLANNED_FILES; i++) {
		free(loan->files[i].file.info);
		ts_string_set_deinit(&loan->files[i].keys);
	}
	while (loan->stored_count)
		close(loan->stored[--loan->stored_count]);
	ts_indexer_input_vector_deinit(&loan->inputs);
}

void ts_lent_files_deinit(struct ts_lent_file_vector *files)
{
	ts_vector_for_each (file, files)
		close(file->fd);
	ts_lent_file_vector_deinit(files);
}

void ts_early_index_deinit(struct ts_early_index *early)
{
	ts_index_destroy(early->index);
	free((void *)early->image.data);
	json_decref(early->summary);
	ts_warnings_deinit(&early->warnings);
	ts_want_vector_deinit(&early->wants);
	ts_plan_release(early->plan);
}

/* Take the next file in, as an upload would, and plan again. Without a plan, it did not fit. */
static struct ts_error *add_to_plan(struct loan *loan, struct ts_plan **plan)
{
	const struct ts_early_question *question = loan->question;
	const struct ts_lent_file *lent = &question->files->data[loan->count];
	struct ts_unstored_file *added = &loan->files[loan->count];
	added->file = (struct ts_file){ .name = (char *)question->name,
					.size = lent->status.st_size,
					.own = true,
					.since = INT64_MAX };
	/* No bytes have such a digest. */
	snprintf(added->file.digest.text, sizeof(added->file.digest.text), "sha256-%064u",
		 (unsigned)loan->count++);
	ts_cleanup(ts_plan_releasep) struct ts_plan *owner = ts_steal(*plan);
	struct ts_error *err = ts_indexer_glance(&loan->resolver->indexer, question->space,
						 lent->fd, &added->file.info);
	const struct ts_file_info *info = added->file.info;
	if (err || !(owner ? ts_plan_accepts(owner, info) : ts_file_info_stands_alone(info)))
		return err;
	if (owner && !ts_plan_companion_keys(owner, info, &added->keys))
		return &ts_enomem;
	return ts_plan_create_unstored(loan->resolver->store, question->space, loan->files,
				       loan->count, plan);
}

static struct ts_error *add_wants(struct ts_want_vector *all, const struct ts_want_vector *more)
{
	ts_vector_for_each (want, more)
		if (!ts_want_vector_append(all, *want))
			return &ts_enomem;
	return NULL;
}

static struct ts_error *add_input(struct loan *loan, const char *role, int fd)
{
	return ts_indexer_input_vector_append(&loan->inputs, (struct ts_indexer_input){ role, fd })
		       ? NULL
		       : &ts_enomem;
}

static struct ts_error *add_planned(struct loan *loan, const char *role, const struct ts_file *file)
{
	if (!file)
		return NULL;
	for (size_t i = 0; i < loan->count; i++)
		if (strcmp(loan->files[i].file.digest.text, file->digest.text) == 0)
			return add_input(loan, role, loan->question->files->data[i].fd);
	int *fd = &loan->stored[loan->stored_count];
	struct ts_error *err = ts_catalog_open(loan->resolver->store, file, fd);
	loan->stored_count += !err;
	return err ? err : add_input(loan, role, *fd);
}

static struct ts_error *run_indexer(struct loan *loan, const struct ts_plan *plan,
				    struct ts_buffer *records)
{
	const struct ts_early_question *question = loan->question;
	struct ts_error *err;
	if ((err = add_planned(loan, "program", plan->program)) ||
	    (err = add_planned(loan, "debug", plan->debug)) ||
	    (err = add_planned(loan, "dwz", plan->dwz)))
		return err;
	for (size_t i = loan->count; i < question->files->size; i++)
		if ((err = add_input(loan, "dwo", question->files->data[i].fd)))
			return err;
	struct ts_text addresses = { (const char *)question->addresses,
				     question->count * sizeof(*question->addresses) };
	return ts_indexer_index_early(&loan->resolver->indexer, question->space, plan,
				      &loan->inputs, addresses, records);
}

static bool next_record(struct ts_text *rest, uint32_t *block_ret, struct ts_text *bytes_ret)
{
	struct ts_index_record head;
	if (rest->size < sizeof(head))
		return false;
	memcpy(&head, rest->data, sizeof(head));
	if (head.size > rest->size - sizeof(head))
		return false;
	*block_ret = head.block;
	*bytes_ret = (struct ts_text){ rest->data + sizeof(head), head.size };
	*rest = ts_text_skip(*rest, sizeof(head) + head.size);
	return true;
}

static struct ts_error *read_summary(struct ts_early_index *early, struct ts_text records)
{
	uint32_t block;
	struct ts_error *err = NULL;
	for (struct ts_text bytes;
	     !err && !early->summary && next_record(&records, &block, &bytes);)
		if (block == TS_INDEX_SUMMARY)
			err = ts_json_parse(bytes, NULL, NULL, &early->summary);
	size_t i;
	const json_t *item;
	json_array_foreach (json_object_get(early->summary, "warnings"), i, item)
		if (json_is_string(item))
			ts_warn(&early->warnings, "%s", json_string_value(item));
	json_array_foreach (json_object_get(early->summary, "needs_dwo"), i, item) {
		struct ts_want want = { "dwo", ts_json_member(item, "name"),
					ts_json_member(item, "id"), NULL };
		if (!err && !ts_want_vector_append(&early->wants, want))
			err = &ts_enomem;
	}
	return err;
}

/* An image that is too large or not whole leaves the answer to the whole index. */
static struct ts_error *read_image(struct ts_early_index *early, struct ts_text records)
{
	uint64_t size = json_integer_value(json_object_get(early->summary, "size")), filled = 0;
	if (!size || size > MAX_IMAGE_SIZE)
		return NULL;
	unsigned char *data = calloc(1, size);
	if (!(early->image.data = data))
		return &ts_enomem;
	early->image.size = size;
	uint32_t block;
	for (struct ts_text bytes; next_record(&records, &block, &bytes);) {
		uint64_t start = (uint64_t)block * TS_INDEX_BLOCK_SIZE;
		if (start >= size)
			continue;
		size_t room =
			size - start < TS_INDEX_BLOCK_SIZE ? size - start : TS_INDEX_BLOCK_SIZE;
		size_t count = ZSTD_decompress(data + start, room, bytes.data, bytes.size);
		filled += ZSTD_isError(count) ? 0 : count;
	}
	return filled == size ? ts_index_create(&early->image, &early->index) : NULL;
}

static bool is_same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static struct ts_error *check_unchanged(const struct ts_lent_file_vector *files)
{
	ts_vector_for_each (file, files) {
		struct stat now;
		if (fstat(file->fd, &now) < 0 || now.st_size != file->status.st_size ||
		    !is_same_time(now.st_mtim, file->status.st_mtim) ||
		    !is_same_time(now.st_ctim, file->status.st_ctim))
			return ts_error_format(
				TS_ERROR_MISMATCH,
				"a file changed while it was read; try again once it is written");
	}
	return NULL;
}

struct ts_error *ts_early_index_init(struct ts_early_index *early, struct ts_resolver *resolver,
				     const struct ts_early_question *question)
{
	ts_cleanup(loan_deinit) struct loan loan = { .resolver = resolver, .question = question };
	size_t planned = question->files->size - question->unit_files;
	if (planned > MAX_PLANNED_FILES || !question->count ||
	    question->count > TS_MAX_EARLY_ADDRESSES)
		return NULL;
	struct ts_error *err;
	do
		err = add_to_plan(&loan, &early->plan);
	while (!err && early->plan && loan.count < planned);
	if (err || !early->plan || early->plan->is_tentative ||
	    (err = add_wants(&early->wants, &early->plan->wants)) ||
	    (err = add_wants(&early->wants, &early->plan->unconfirmed)) || early->wants.size ||
	    !ts_plan_has(early->plan, TS_HAS_LINES))
		return err;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer records = { 0 };
	if ((err = run_indexer(&loan, early->plan, &records)))
		return ts_error_unless(err, TS_ERROR_BAD_REQUEST);
	if ((err = check_unchanged(question->files)) ||
	    (err = read_summary(early, ts_buffer_view(&records))) || early->wants.size)
		return err;
	return read_image(early, ts_buffer_view(&records));
}
