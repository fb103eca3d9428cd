/** @file
 * The file that `tracesymc record` writes of timed calls. See docs/recording.md.
 *
 * After the magic come items. Each starts with NUMBER << TS_TIMED_TAG_BITS | TAG. Numbers are
 * ULEB128, and strings end with a zero byte. A DELAY is the nanoseconds since the item before. */
#ifndef TS_COMMON_TIMED_TRACE_H
#define TS_COMMON_TIMED_TRACE_H

#define TS_TIMED_MAGIC "\177tracesym timed "
#define TS_TIMED_VERSION "1\n"

enum {
	TS_TIMED_TAG_BITS = 4,
	TS_MAX_TIMED_PAYLOAD = 1 << 20,
};

/** Modules and functions are numbered from 0, as they are defined. */
enum ts_timed_tag {
	TS_TIMED_ENTER,		 /* The function; DELAY. */
	TS_TIMED_EXIT,		 /* Likewise. */
	TS_TIMED_TAIL_EXIT,	 /* Likewise. */
	TS_TIMED_ENTER_ARGUMENT, /* The function; DELAY, the argument. */
	TS_TIMED_CUSTOM_EVENT,	 /* The payload's size; DELAY, the payload. */
	TS_TIMED_TYPED_EVENT,	 /* The payload's size; DELAY, the type, the payload. */
	TS_TIMED_THREAD,	 /* The process; the thread, the time. What follows is its. */
	TS_TIMED_MODULE,	 /* The size of two strings: the build-id in hex, and the path. */
	TS_TIMED_FUNCTION,	 /* Its module; its address at link time. */
	TS_TIMED_END,
};

#endif
