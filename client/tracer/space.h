/** @file
 * The code in one address space, and the breakpoints in it. Which of them are still there is not
 * kept: the memory tells, so a fork() can come at any moment.
 *
 * Where the processor has protection keys, code with breakpoints is *guarded*: a key that forbids
 * reading makes a read fault, so that the program can be shown the bytes of its file. */
#ifndef TS_TRACER_SPACE_H
#define TS_TRACER_SPACE_H

#include "client/tracer/code_file.h"
#include "client/tracer/task.h"

/** Whole pages of one segment of a file. */
struct ts_range {
	uint64_t start, end, bias;
	struct ts_code_file *file;
	uint32_t module; /* Its block in the recording, as a call refers to it; 0 until a call. */
	bool is_armed, is_guarded;
	bool was_armed, was_guarded; /* Before its space was released. */
};
TS_DEFINE_VECTOR(ts_range_vector, struct ts_range)

struct ts_space {
	unsigned users;
	int memory;    /* Open from the start, since a process can forbid that later. */
	uint64_t gate; /* A system call instruction; 0 if none is known. */
	struct ts_range_vector ranges; /* In order, and apart. */
	bool may_guard;
	int key; /* 0 until one is needed. */
	unsigned reads_shown;
	enum ts_space_state {
		TS_SPACE_TRACED,
		TS_SPACE_RELEASING,
		TS_SPACE_RELEASED, /* Its code is as in the files. Threads leave at their next stop.
				    */
	} state;
	bool is_evicted;     /* Even threads that are in a system call must leave now. */
	unsigned last_round; /* In which a thread was asked to help with the release. */
};

#define TS_ALL_ADDRESSES ((struct ts_extent){ 0, UINT64_MAX })

/** That of @p tid, with one user. It is a copy of @p parent, or empty if that is NULL. NULL, with
 * errno, if the memory is closed to us. */
struct ts_space *ts_space_create(pid_t tid, const struct ts_space *parent);
/** Accepts NULL. */
void ts_space_leave(struct ts_space *space);

bool ts_space_read(const struct ts_space *space, uint64_t address, void *bytes, size_t size);
bool ts_space_write(const struct ts_space *space, uint64_t address, const void *bytes, size_t size);

/** NULL if @p address is in none. */
struct ts_range *ts_space_find(const struct ts_space *space, uint64_t address);
bool ts_space_is_guarded(const struct ts_space *space, struct ts_extent pages);
/** Forget pages that are no longer mapped. */
void ts_space_forget(struct ts_space *space, struct ts_extent pages);

/** Put a site's own bytes back. */
void ts_space_clear_site(struct ts_tasks *tasks, struct ts_space *space,
			 const struct ts_range *range, const struct ts_site *site);

/* Each of these works on the space of @p task, which is stopped and may be given system calls to
 * make (ts_task_call()). */

/** Set the breakpoints in new @p pages, which map @p file from @p offset on. */
void ts_space_arm(struct ts_tasks *tasks, struct ts_task *task, struct ts_code_file *file,
		  struct ts_extent pages, uint64_t offset, bool may_guard);
void ts_space_unguard(struct ts_tasks *tasks, struct ts_task *task, struct ts_extent pages);
/** Leave @p pages as they are in their files, for good. Returns a file in which first calls may be
 * missed for that, or NULL. If none of them is guarded, @p task need not be stopped. */
const struct ts_code_file *ts_space_disarm(struct ts_tasks *tasks, struct ts_task *task,
					   struct ts_extent pages);
/** Run one instruction with @p pages as they are in their files. */
void ts_space_show(struct ts_tasks *tasks, struct ts_task *task, struct ts_extent pages);

#endif
