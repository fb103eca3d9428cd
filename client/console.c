#include "client/console.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/hash.h"
#include "common/lock.h"

#define ERASE_LINE "\r\033[K"

enum {
	MAX_WARNINGS = 1000,
	DEFAULT_COLUMNS = 80,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ts_string_set warnings;

static _Thread_local struct step {
	const char *verb, *subject;
	int64_t start, next_draw;
} progress;
static const struct step *shown;

static void write_stderr(struct ts_text text)
{
	ts_error_destroy(ts_write_all(STDERR_FILENO, text.data, text.size, "standard error"));
}

static void erase_progress(void)
{
	if (shown)
		write_stderr(TS_TEXT(ERASE_LINE));
	shown = NULL;
}

void ts_append_printable(struct ts_buffer *out, struct ts_text text)
{
	for (size_t i = 0; i < text.size; i++) {
		unsigned char c = text.data[i];
		if (c < ' ' || c == 0x7f)
			ts_buffer_format(out, "\\x%02x", c);
		else
			ts_buffer_char(out, (char)c);
	}
}

void ts_append_size(struct ts_buffer *out, uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	double value = (double)bytes;
	size_t unit = 0;
	for (; value >= 1024 && unit + 1 < TS_ARRAY_SIZE(units); unit++)
		value /= 1024;
	ts_buffer_format(out, "%.*f %s", unit ? 1 : 0, value, units[unit]);
}

static void print_line(const char *label, const char *message)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer line = { 0 };
	ts_buffer_format(&line, "%s: %s", program_invocation_short_name, label);
	ts_append_printable(&line, ts_text_of(message));
	ts_buffer_char(&line, '\n');
	erase_progress();
	write_stderr(line.failed ? TS_TEXT("out of memory\n") : ts_buffer_view(&line));
}

static bool is_new_warning(const char *message)
{
	size_t count = ts_string_set_size(&warnings);
	if (count > MAX_WARNINGS || ts_string_set_add(&warnings, ts_text_of(message)) < count)
		return false;
	if (count == MAX_WARNINGS)
		print_line("", "further warnings are left out");
	return count < MAX_WARNINGS;
}

ts_printf(2, 0) static void report(bool is_warning, const char *format, va_list arguments)
{
	TS_HOLD(&lock);
	char *message;
	if (vasprintf(&message, format, arguments) < 0) {
		print_line("", ts_enomem.message);
		return;
	}
	if (!is_warning || is_new_warning(message))
		print_line(is_warning ? "warning: " : "", message);
	free(message);
}

void ts_say(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	report(false, format, arguments);
	va_end(arguments);
}

void ts_say_warning(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	report(true, format, arguments);
	va_end(arguments);
}

void ts_progress_begin(const char *verb, const char *subject)
{
	progress.verb = verb;
	progress.subject = subject;
	progress.start = ts_now();
	progress.next_draw = progress.start + TS_SECOND;
}

void ts_progress_update(uint64_t done, uint64_t total)
{
	int64_t now = ts_now();
	if (!progress.verb || now < progress.next_draw)
		return;
	progress.next_draw = now + 100 * TS_MILLISECOND;
	TS_HOLD(&lock);
	if (shown && shown != &progress)
		return;
	struct winsize window;
	const char *terminal = getenv("TERM");
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) < 0 ||
	    (terminal && strcmp(terminal, "dumb") == 0))
		return;

	ts_cleanup(ts_buffer_deinit) struct ts_buffer line = { 0 };
	ts_buffer_format(&line, ERASE_LINE "%s ", progress.verb);
	ts_append_printable(&line, ts_text_base_name(ts_text_of(progress.subject)));
	if (total) {
		ts_buffer_format(&line, ": %" PRIu64 "%% of ", done * 100 / total);
		ts_append_size(&line, total);
	} else {
		ts_buffer_format(&line, ": %" PRId64 " s", (now - progress.start) / TS_SECOND);
	}
	/* A line that wraps cannot be erased. */
	size_t room = strlen(ERASE_LINE) + (window.ws_col ? window.ws_col : DEFAULT_COLUMNS) - 1;
	write_stderr((struct ts_text){ line.data, line.size < room ? line.size : room });
	shown = &progress;
}

void ts_progress_end(void)
{
	TS_HOLD(&lock);
	if (shown == &progress)
		erase_progress();
	progress.verb = NULL;
}
