#include "common/dump/dump.h"

#include <elf.h>

#include "common/dump/core.h"
#include "common/dump/minidump.h"
#include "common/dump/stacks.h"

enum ts_dump_kind ts_dump_kind_of(struct ts_text head)
{
	if (ts_text_starts_with(head, TS_TEXT("MDMP\x93\xa7")))
		return TS_DUMP_MINIDUMP;
	if (head.size < TS_DUMP_HEAD_SIZE || !ts_text_starts_with(head, TS_TEXT(ELFMAG)))
		return TS_NO_DUMP;
	struct ts_cursor header = ts_cursor_of(ts_text_skip(head, EI_NIDENT));
	header.big_endian = head.data[EI_DATA] == ELFDATA2MSB;
	return ts_cursor_u16(&header) == ET_CORE ? TS_DUMP_CORE : TS_NO_DUMP;
}

/* It is large beside the rest, and the daemon would have to index it. */
static void drop_idle_vdso(struct ts_extract *extract)
{
	ts_vector_for_each (module, &extract->modules)
		if (module->is_used &&
		    ts_text_equal(ts_string_set_get(&extract->texts, module->name),
				  TS_TEXT(TS_VDSO_MODULE)))
			return;
	extract->vdso.size = 0;
}

struct ts_error *ts_dump_extract(const struct ts_dump_source *source, struct ts_buffer *out)
{
	ts_cleanup(ts_dumped_process_deinit) struct ts_dumped_process process = { .source =
											  source };
	struct ts_extract *extract = &process.extract;
	char head[TS_DUMP_HEAD_SIZE];
	extract->kind = ts_dump_kind_of(
		(struct ts_text){ head, ts_dump_read(&process, 0, head, sizeof(head)) });
	ts_cleanup_error struct ts_error *err = extract->kind == TS_DUMP_MINIDUMP
							? ts_read_minidump(&process)
							: ts_read_core(&process);
	if (!err && !(err = ts_dump_sort_code(&process)))
		err = ts_sift_stacks(&process);
	if (process.failure)
		return ts_steal(process.failure);
	if (err)
		return ts_steal(err);
	drop_idle_vdso(extract);
	return ts_extract_encode(extract, out);
}
