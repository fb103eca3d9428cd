#include "daemon/report/log/titles.h"

#include <stdio.h>

#include "common/cues.h"
#include "common/scan.h"

enum {
	/* Between a title and its stack may stand registers, or a list of modules. */
	MAX_DISTANCE = 32 << 10,
	MAX_TITLE_SIZE = 200,
};

/* With Linux's numbers, but for those that differ between processors. */
static const struct fatal_signal {
	const char *name, *description;
	uint64_t number;
} signals[] = {
	{ "SIGSEGV", "Segmentation fault", 11 },
	{ "SIGABRT", "Abort", 6 },
	{ "SIGBUS", "Bus error", 7 },
	{ "SIGILL", "Illegal instruction", 4 },
	{ "SIGFPE", "Floating point exception", 8 },
	{ "SIGTRAP", "Trace/breakpoint trap", 5 },
	{ "SIGSYS", "Bad system call", 31 },
};

/* What begins the report of a crash. */
struct opening {
	const char *mark;
	/* Given the line before and after the mark. False if it opens nothing after all. If NULL,
	 * the cause is `cause`, or else a signal that the line names. */
	bool (*read)(struct ts_text before, struct ts_text after, struct ts_text *cause);
	const char *cause;
};

static struct ts_text find_signal(struct ts_text line)
{
	struct ts_text rest = line;
	uint64_t number = 0;
	if (ts_scan_past(&rest, TS_TEXT("ignal"))) {
		ts_scan(&rest, TS_TEXT(":"));
		ts_scan_all(&rest, isblank);
		if (!ts_parse_decimal(ts_scan_all(&rest, isdigit), &number))
			number = 0;
	}
	for (size_t i = 0; i < TS_ARRAY_SIZE(signals); i++)
		if (ts_text_find(line, ts_text_of(signals[i].name)) || number == signals[i].number)
			return ts_text_of(signals[i].name);
	for (size_t i = 0; i < TS_ARRAY_SIZE(signals); i++)
		if (ts_text_find(line, ts_text_of(signals[i].description)))
			return ts_text_of(signals[i].name);
	return (struct ts_text){ 0 };
}

/* A line may speak of a signal that is no crash, or of a handler. */
static bool read_signal(struct ts_text before, struct ts_text after, struct ts_text *cause)
{
	struct ts_text line = ts_text_between(before.data, ts_text_end(after));
	*cause = find_signal(line);
	return cause->size && !ts_text_find(line, TS_TEXT("nstall")) &&
	       !ts_text_find(line, TS_TEXT("(core dumped)"));
}

static int is_in_kind(int c)
{
	return isalpha(c) || c == '-' || c == '_' || c == ' ';
}

/* The words of a kind of error, without its particulars. */
static bool read_kind(struct ts_text before, struct ts_text after, struct ts_text *cause)
{
	static const char *const ends[] = { " on ", " in ", " at ", " after " };
	(void)before;
	ts_scan(&after, TS_TEXT("attempting "));
	*cause = ts_scan_all(&after, is_in_kind);
	for (size_t i = 0; i < TS_ARRAY_SIZE(ends); i++) {
		const char *end = ts_text_find(*cause, ts_text_of(ends[i]));
		if (end)
			cause->size = end - cause->data;
	}
	*cause = ts_text_trim(*cause);
	for (size_t i = 0; i < TS_ARRAY_SIZE(signals); i++)
		if (ts_text_equal(*cause, ts_text_of(signals[i].name + strlen("SIG"))))
			*cause = ts_text_of(signals[i].name);
	return true;
}

static bool read_sanitizer(struct ts_text before, struct ts_text after, struct ts_text *cause)
{
	return (ts_text_find(before, TS_TEXT("ERROR: ")) ||
		ts_text_find(before, TS_TEXT("WARNING: "))) &&
	       !ts_text_cut_suffix(&before, TS_TEXT("Leak")) && read_kind(before, after, cause);
}

static const struct opening openings[] = {
	{ "Sanitizer: ", read_sanitizer, NULL },
	{ "ERROR: libFuzzer: ", read_kind, NULL },
	{ ": runtime error: ", NULL, "undefined-behavior" },
	{ "SIG", read_signal, NULL },
	{ "ignal", read_signal, NULL },
	{ "Segmentation fault", read_signal, NULL },
	{ "Caught ", read_signal, NULL },
	{ "*** Aborted at ", NULL, "" },
	{ "*** Check failure stack trace", NULL, "SIGABRT" },
	{ "Aborting on shard", NULL, "SIGABRT" },
	{ "abort() was called", NULL, "SIGABRT" },
	{ "terminate called ", NULL, "SIGABRT" },
	{ "ASSERTION FAILED", NULL, "assertion" },
	{ "FAILED ceph_assert", NULL, "assertion" },
	{ "Stack dump:", NULL, NULL },
	{ "PLEASE submit a bug report", NULL, NULL },
	{ " dumped core.", NULL, NULL },
	{ " - core", NULL, NULL },
	{ "A fatal error has been detected", NULL, NULL },
	/* valgrind */
	{ "== Invalid read of size", NULL, "invalid-read" },
	{ "== Invalid write of size", NULL, "invalid-write" },
	{ "== Invalid free()", NULL, "invalid-free" },
	{ "== Mismatched free()", NULL, "mismatched-free" },
	{ "== Conditional jump or move depends", NULL, "uninitialised-value" },
	{ "== Use of uninitialised value", NULL, "uninitialised-value" },
	{ "== Syscall param ", NULL, "syscall-param" },
	{ "== Source and destination overlap", NULL, "overlap" },
	{ "== Possible data race", NULL, "data race" },
	/* Linux */
	{ ": segfault at ", NULL, "SIGSEGV" },
	{ " trap invalid opcode", NULL, "SIGILL" },
	{ " trap divide error", NULL, "SIGFPE" },
	{ " trap int3", NULL, "SIGTRAP" },
	{ " trap stack segment", NULL, "SIGBUS" },
	{ "] general protection ", NULL, "SIGSEGV" },
	{ "general protection fault, ", NULL, "general protection fault" },
	{ "general protection fault: ", NULL, "general protection fault" },
	{ "BUG: KASAN: ", read_kind, NULL },
	{ "NULL pointer dereference", NULL, "NULL pointer dereference" },
	{ "nable to handle page fault", NULL, "page fault" },
	{ "nable to handle kernel paging", NULL, "page fault" },
	{ "kernel BUG at ", NULL, "kernel BUG" },
	{ "Oops: ", NULL, "" },
	{ "Kernel panic", NULL, "kernel panic" },
	/* ESP-IDF and Zephyr */
	{ " panic'ed (", read_kind, NULL },
	{ " FAULT *****", NULL, "fault" },
	{ " mcause: ", NULL, "fault" },
	{ "ELR_ELn:", NULL, "fault" },
};

/* What introduces one stack of a report. */
static const struct heading {
	const char *mark;
	enum ts_stack_role role;
} headings[] = {
	{ "allocated by thread", TS_ROLE_ALLOCATION },
	{ "allocated by main thread", TS_ROLE_ALLOCATION },
	{ "allocated here:", TS_ROLE_ALLOCATION },
	{ "allocated from:", TS_ROLE_ALLOCATION },
	{ "Allocated by task", TS_ROLE_ALLOCATION },
	{ "was created by a", TS_ROLE_ALLOCATION },
	{ " alloc'd", TS_ROLE_ALLOCATION },
	{ " in loss record ", TS_ROLE_ALLOCATION },
	{ "freed by thread", TS_ROLE_FREE },
	{ "deallocated by thread", TS_ROLE_FREE },
	{ "Freed by task", TS_ROLE_FREE },
	{ " free'd", TS_ROLE_FREE },
	{ " created by T", TS_ROLE_THREAD_CREATION },
	{ ") created by ", TS_ROLE_THREAD_CREATION },
	{ " was created\n", TS_ROLE_THREAD_CREATION },
	{ "Previous ", TS_ROLE_RELATED },
	{ "is located in stack of thread", TS_ROLE_RELATED },
	{ "was stored to memory at", TS_ROLE_RELATED },
	{ " created at:", TS_ROLE_RELATED },
	{ " acquired here", TS_ROLE_RELATED },
	{ "As if synchronized via sleep", TS_ROLE_RELATED },
	{ "This conflicts with a previous", TS_ROLE_RELATED },
	{ "related work creation:", TS_ROLE_RELATED },
	{ "Reactor stalled for", TS_ROLE_RELATED },
	/* The first thread after an opening is the one that crashed. */
	{ "Stack trace of thread ", TS_ROLE_OTHER_THREAD },
	{ "TID ", TS_ROLE_OTHER_THREAD },
	{ "--- --- --- ---", TS_ROLE_OTHER_THREAD },
};

void ts_title_reader_deinit(struct ts_title_reader *reader)
{
	ts_buffer_deinit(&reader->text);
}

struct ts_error *ts_title_reader_add(struct ts_title_reader *reader, struct ts_text text)
{
	struct ts_buffer *kept = &reader->text;
	if (text.size > MAX_DISTANCE) {
		text = ts_text_skip(text, text.size - MAX_DISTANCE);
		kept->size = 0;
	} else if (kept->size > 2 * (size_t)MAX_DISTANCE) {
		memmove(kept->data, kept->data + kept->size - MAX_DISTANCE, MAX_DISTANCE);
		kept->size = MAX_DISTANCE;
	}
	ts_buffer_text(kept, text);
	return ts_buffer_check(kept);
}

/* Also an escaped one. */
static bool is_line_end(struct ts_text text, const char *at)
{
	struct ts_text rest = ts_text_between(at, ts_text_end(text));
	return *at == '\n' || *at == '\r' || ts_text_starts_with(rest, TS_TEXT("\\n")) ||
	       ts_text_starts_with(rest, TS_TEXT("#012"));
}

static bool read_opening(const struct opening *opening, struct ts_text text, const char *mark,
			 struct ts_text *cause)
{
	const char *start = mark, *after = mark + strlen(opening->mark), *end = after;
	while (start > text.data && mark - start < MAX_TITLE_SIZE && !is_line_end(text, start - 1))
		start--;
	while (end < ts_text_end(text) && end - mark < MAX_TITLE_SIZE && !is_line_end(text, end))
		end++;
	if (opening->read)
		return opening->read(ts_text_between(start, mark), ts_text_between(after, end),
				     cause);
	*cause = opening->cause ? ts_text_of(opening->cause)
				: find_signal(ts_text_between(start, end));
	return true;
}

/* Where the last opening is, or NULL. @p cause is the last that any of them states. */
static const char *find_opening(struct ts_text text, struct ts_text *cause)
{
	const char *last = NULL, *last_cause = NULL;
	for (size_t i = 0; i < TS_ARRAY_SIZE(openings); i++) {
		struct ts_text mark = ts_text_of(openings[i].mark), stated;
		for (struct ts_text rest = text; ts_scan_past(&rest, mark);) {
			const char *at = rest.data - mark.size;
			if (!read_opening(&openings[i], text, at, &stated))
				continue;
			last = !last || at > last ? at : last;
			if (stated.size && (!last_cause || at > last_cause)) {
				last_cause = at;
				*cause = stated;
			}
		}
	}
	return last;
}

/* By where they end, since one may be the end of another. */
static enum ts_stack_role find_heading(struct ts_text text)
{
	enum ts_stack_role role = TS_ROLE_UNKNOWN;
	const char *last = text.data;
	for (size_t i = 0; i < TS_ARRAY_SIZE(headings); i++)
		for (struct ts_text rest = text; ts_scan_past(&rest, ts_text_of(headings[i].mark));)
			if (rest.data >= last) {
				last = rest.data;
				role = headings[i].role;
			}
	return role;
}

/* Since 7.2, Redis prints each thread's stack under "ID NAME", and marks the one that crashed. */
static enum ts_stack_role find_redis_thread(struct ts_text text)
{
	const char *end = ts_text_find_last(text, TS_TEXT("\n"));
	text = ts_text_trim(ts_text_between(text.data, end ? end : text.data));
	struct ts_text line = ts_text_skip(text, ts_line_start(text, text.size));
	if (ts_text_cut_suffix(&line, TS_TEXT(" *")))
		return TS_ROLE_CRASH;
	struct ts_text last[2] = { 0 };
	while (line.size) {
		last[0] = last[1];
		last[1] = ts_text_next_word(&line);
	}
	return ts_parse_decimal(last[0], &(uint64_t){ 0 }) ? TS_ROLE_OTHER_THREAD : TS_ROLE_UNKNOWN;
}

/* The number in the last "BEFORE N AFTER", or 0. */
static uint64_t find_number(struct ts_text text, struct ts_text before, struct ts_text after)
{
	uint64_t last = 0, number;
	while (ts_scan_past(&text, before))
		if (ts_parse_decimal(ts_scan_all(&text, isdigit), &number) && ts_scan(&text, after))
			last = number;
	return last;
}

/* gdb's number of the thread whose signal it reports, or 0. */
static uint64_t find_gdb_crash(struct ts_text text)
{
	if (ts_text_find(text, TS_TEXT("\" received signal SIG")))
		return find_number(text, TS_TEXT("Thread "), TS_TEXT(" \""));
	if (!ts_scan_past(&text, TS_TEXT("Program received signal SIG")) &&
	    !ts_scan_past(&text, TS_TEXT("Program terminated with signal SIG")))
		return 0;
	ts_scan_all(&text, isupper);
	return ts_text_starts_with(text, TS_TEXT(",")); /* gfortran has a colon. */
}

/* gdb prints the first frame with the signal. `bt` then prints that stack, and `thread apply all
 * bt` every thread's, from the last. */
static enum ts_stack_role follow_gdb(struct ts_title_reader *reader, struct ts_text text,
				     bool has_opening)
{
	if (has_opening) {
		reader->gdb_thread = find_gdb_crash(text);
		reader->gdb_stacks = 0;
	}
	if (!reader->gdb_thread)
		return TS_ROLE_UNKNOWN;
	uint64_t thread = find_number(text, TS_TEXT("Thread "), TS_TEXT(" ("));
	if (!thread)
		thread = find_number(text, TS_TEXT("[Switching to thread "), TS_TEXT(" ("));
	reader->gdb_stacks++;
	if (thread)
		return thread == reader->gdb_thread ? TS_ROLE_CRASH : TS_ROLE_OTHER_THREAD;
	if (reader->gdb_stacks <= 2)
		return TS_ROLE_CRASH;
	reader->gdb_thread = 0;
	return TS_ROLE_UNKNOWN;
}

void ts_title_reader_begin_stack(struct ts_title_reader *reader, bool repeats)
{
	struct ts_stack_title *title = &reader->title;
	struct ts_text text = ts_buffer_view(&reader->text), cause = { 0 };
	if (text.size > MAX_DISTANCE)
		text = ts_text_skip(text, text.size - MAX_DISTANCE);
	const char *opening = find_opening(text, &cause);
	enum ts_stack_role role =
		find_heading(opening ? ts_text_between(opening, ts_text_end(text)) : text);
	enum ts_stack_role of_gdb = follow_gdb(reader, text, opening);
	if (of_gdb) {
		if (opening) {
			title->report++;
			snprintf(reader->cause, sizeof(reader->cause), "%.*s", TS_TEXT_ARGS(cause));
		}
		title->role = of_gdb;
		snprintf(title->cause, sizeof(title->cause), "%s",
			 of_gdb == TS_ROLE_CRASH ? reader->cause : "");
		return;
	}
	reader->lists_threads =
		!opening && (reader->lists_threads || (repeats && title->role == TS_ROLE_CRASH));
	if (reader->lists_threads && !role)
		role = find_redis_thread(text);
	repeats = role == TS_ROLE_CRASH || (repeats && !role && title->role == TS_ROLE_CRASH);
	reader->lists_threads &= role == TS_ROLE_OTHER_THREAD;
	*title->cause = '\0';
	if (!repeats && !(opening && (!role || role == TS_ROLE_OTHER_THREAD))) {
		title->role = role;
		return;
	}
	title->role = TS_ROLE_CRASH;
	title->report += !repeats;
	if (cause.size || !repeats)
		snprintf(reader->cause, sizeof(reader->cause), "%.*s", TS_TEXT_ARGS(cause));
	memcpy(title->cause, reader->cause, sizeof(title->cause));
}

const char *ts_stack_role_name(enum ts_stack_role role)
{
	static const char *const names[] = {
		[TS_ROLE_UNKNOWN] = "unknown",
		[TS_ROLE_CRASH] = "crash",
		[TS_ROLE_OTHER_THREAD] = "other_thread",
		[TS_ROLE_ALLOCATION] = "allocation",
		[TS_ROLE_FREE] = "free",
		[TS_ROLE_THREAD_CREATION] = "thread_creation",
		[TS_ROLE_RELATED] = "related",
	};
	return names[role];
}
