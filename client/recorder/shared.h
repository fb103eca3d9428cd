/** @file
 * The recorded process's side of the recording. The library runs inside someone else's program, at
 * any moment of it: after the start it takes no lock, calls no malloc(), keeps no descriptor and
 * leaves errno alone. All of it is safe in any thread and in signal handlers. */
#ifndef TS_RECORDER_SHARED_H
#define TS_RECORDER_SHARED_H

#include <signal.h>
#include <stddef.h>

#include "client/recorder/format.h"

/* The other models of thread-local storage may call malloc(). */
#define ts_thread_local __attribute__((tls_model("initial-exec"))) _Thread_local
#define ts_internal __attribute__((visibility("hidden")))

/** NULL until the process has joined, and a stopped one if there is nothing to join. */
extern ts_internal struct ts_recording_header *_Atomic ts_shared;
/** Whether the thread is inside the library, where a call to a function that the program replaces
 * (its own mmap() or strlen(), say) must not be recorded. */
extern ts_internal ts_thread_local bool ts_is_aside;

/** Map the recording that the environment names, once. NULL if it is too early to tell. */
struct ts_recording_header *ts_shared_join(void);
/** A zeroed block of at least @p size bytes. NULL if the recording has stopped, as it does when
 * there is no room. For a thread that has stepped aside. */
void *ts_shared_claim(enum ts_block_type type, size_t size);
void ts_shared_note_loss(enum ts_recording_loss loss);

/** Zeroed private pages that cost nothing until they are touched. NULL is noted as a loss. */
void *ts_map_pages(size_t size);

struct ts_aside {
	sigset_t blocked;
	int saved_errno, cancel_state;
};

struct ts_aside ts_step_aside(void);
void ts_step_back(const struct ts_aside *aside);
/** Until the end of the scope: record nothing, put off signals and cancellation, and keep errno. */
#define TS_STEP_ASIDE()                                                                            \
	__attribute__((unused, cleanup(ts_step_back))) struct ts_aside aside_ = ts_step_aside()

#endif
