/* What happens around an exec. */
#include <fcntl.h>
#include <sys/syscall.h>

#include "client/path.h"
#include "client/recorder/set_id.h"
#include "client/tracer/machine.h"
#include "client/tracer/tracer.h"
#include "common/file.h"
#include "common/maps_line.h"

enum {
	MAX_MAPS_SIZE = 16 << 20,
	MAX_VDSO_SIZE = 64 << 10,
};

bool ts_runs_set_id_program(struct ts_tracer *tracer, const struct ts_task *task)
{
	bool is_at = task->syscall == SYS_execveat;
	int folder = is_at ? (int)task->arguments[0] : AT_FDCWD;
	char name[PATH_MAX + 1] = { 0 };
	if (pread(task->space->memory, name, PATH_MAX, (off_t)task->arguments[is_at]) <= 0)
		return false;
	ts_cleanup_free char *base = *name == '/' ? ts_path_format("/proc/%d/root", task->tid)
				     : folder == AT_FDCWD
					     ? ts_path_format("/proc/%d/cwd", task->tid)
					     : ts_path_format("/proc/%d/fd/%d", task->tid, folder);
	/* A process that is not dumpable hides its root, which is most likely ours. */
	const char *start = base && (*name != '/' || access(base, F_OK) == 0) ? base : "";
	ts_cleanup_free char *path = ts_path_format("%s%s%s", start, *name ? "/" : "", name);
	if (!path || access(path, F_OK) < 0 ||
	    !ts_is_set_id(path, ts_task_status(task, "Uid", 10), ts_task_status(task, "Gid", 10)) ||
	    ts_task_status(task, "NoNewPrivs", 10))
		return false;
	ts_cleanup_free char *real = *name ? NULL : realpath(path, NULL);
	ts_note_set_id(tracer->recording, real ? real : name);
	return true;
}

static uint64_t find_gate(const struct ts_space *space, const struct ts_maps_line *vdso)
{
	static char code[MAX_VDSO_SIZE];
	size_t size =
		vdso->end - vdso->start < sizeof(code) ? vdso->end - vdso->start : sizeof(code);
	const char *found = ts_space_read(space, vdso->start, code, size)
				    ? memmem(code, size, TS_SYSCALL_INSTRUCTION, TS_SYSCALL_SIZE)
				    : NULL;
	return found ? vdso->start + (found - code) : 0;
}

static bool next_code(struct ts_text *maps, struct ts_maps_line *ret)
{
	while (maps->size)
		if (ts_maps_line_parse(ts_text_next_line(maps), ret) && ret->executable)
			return true;
	return false;
}

/* The kernel has mapped the program and its loader. */
static void arm_mappings(struct ts_tracer *tracer, struct ts_task *task,
			 struct ts_code_file *program, struct ts_text maps)
{
	struct ts_maps_line line;
	for (struct ts_text rest = maps; next_code(&rest, &line);)
		if (ts_text_equal(line.path, TS_TEXT("[vdso]")))
			task->space->gate = find_gate(task->space, &line);
	for (struct ts_text rest = maps; next_code(&rest, &line);) {
		struct ts_code_file *file = program;
		if (!ts_text_starts_with(line.path, TS_TEXT("/")))
			continue;
		if (line.inode != program->status.st_ino &&
		    !ts_text_equal(line.path, ts_text_of(program->path))) {
			ts_cleanup_free char *name = strndup(line.path.data, line.path.size);
			ts_cleanup_free char *link = ts_path_format("/proc/%d/root%.*s", task->tid,
								    TS_TEXT_ARGS(line.path));
			file = name && link
				       ? ts_code_file_get(&tracer->files,
							  access(link, F_OK) == 0 ? link : name,
							  name, false)
				       : NULL;
		}
		if (file)
			ts_space_arm(&tracer->tasks, task, file,
				     (struct ts_extent){ line.start, line.end }, line.offset, true);
	}
}

void ts_begin_program(struct ts_tracer *tracer, struct ts_task *task)
{
	ts_cleanup_free char *link = ts_path_format("/proc/%d/exe", task->tid);
	ts_cleanup_free char *path = ts_path_format("/proc/%d/maps", task->tid);
	struct ts_code_file *program =
		link && path ? ts_code_file_get(&tracer->files, link, NULL, true) : NULL;
	if (!program || program->has_hooks || program->is_foreign) {
		ts_tracer_release(tracer, task->space);
		return;
	}
	ts_cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer maps = { 0 };
	ts_cleanup_error struct ts_error *err = ts_read_all(fd, MAX_MAPS_SIZE, path, &maps);
	if (!err)
		arm_mappings(tracer, task, program, ts_buffer_view(&maps));
}
