/** @file
 * How `tracesymc record` talks to the tracer, whose stdin is a socket of packets:
 *
 * 1. The tracer sends its pid, since the program may have to name it to be traced.
 * 2. The process that will become the program sends its pid.
 * 3. The tracer sends a byte once it has attached, or has found that it cannot.
 * 4. To stop it, `record` closes its end. When no breakpoint can be hit, the tracer sends a byte.
 *
 * Its stdout is the recording, and its arguments are flags of `record`, `--` and the program. */
#ifndef TS_TRACER_CHANNEL_H
#define TS_TRACER_CHANNEL_H

#include <errno.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <unistd.h>

#define TS_TRACER_PROGRAM "tracesym-tracer"

static inline bool ts_channel_send(int channel, const void *bytes, size_t size)
{
	return TEMP_FAILURE_RETRY(send(channel, bytes, size, MSG_NOSIGNAL)) == (ssize_t)size;
}

static inline bool ts_channel_receive(int channel, void *bytes, size_t size)
{
	return TEMP_FAILURE_RETRY(recv(channel, bytes, size, 0)) == (ssize_t)size;
}

#endif
