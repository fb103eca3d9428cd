/* The heap profiles of gperftools and of jemalloc: a header, stacks with four figures each, and the
 * memory map. They differ in the header, and in whether a stack's figures are on its line or on the
 * next. See docs/pprof.md. */
#include <math.h>
#include <strings.h>

#include "common/scan.h"
#include "daemon/trace/lines.h"
#include "daemon/trace/process_map.h"

enum {
	MAX_TITLE_LINES = 4,
	DEFAULT_RATE = 512 << 10,
	GPERFTOOLS_DEPTH = 32,
	JEMALLOC_DEPTH = 128,
};

/* In the order of the file, and of the trace's values. */
enum figure {
	LIVE_OBJECTS,
	LIVE_BYTES,
	ALL_OBJECTS,
	ALL_BYTES,
	FIGURES
};

/* An allocator that is linked into the program has no module of its own to be known by. Its
 * functions may have a prefix, as Rust's has, and its entry may have ended in a tail call. */
static const char allocator_functions[] =
	"(?:(?:_rjem_)?(?:je_|tc_)?"
	"(?:[mcv]alloc|realloc|pvalloc|[mr]allocx|aligned_alloc|(?:posix_)?memalign|malloc_default"
	"|prof_backtrace\\w*|prof_tctx_create)"
	"|tc_new\\w*|operator new(?:\\[\\])?|(?:void ?\\* ?)?(?:fallback_impl|newImpl)<\\w+>"
	"|tcmalloc::(?:do_)?allocate_full\\w*(?:<.*)?)(?:[(.]|$)";

struct heap_header {
	bool is_jemalloc;
	uint64_t rate; /* The mean of the bytes between two samples. 0: all are listed. */
};

struct heap_profile {
	struct heap_header header;
	uint64_t header_line;
	struct ts_process_map map;
};

/* The first walk has neither a sink nor `puts`, and reads the map. */
struct stack_walk {
	struct heap_profile *profile;
	struct ts_event_sink *sink;
	bool puts;
	struct ts_lines lines;
	struct ts_u64_vector addresses;
	uint64_t waiting_line; /* Of jemalloc's stack whose figures are to come, or 0. */
	bool has_history;      /* Of all that was ever allocated. */
	struct ts_tally skipped;
};

static void close_heap(void *state)
{
	struct heap_profile *profile = state;
	if (profile)
		ts_process_map_deinit(&profile->map);
	free(profile);
}

static void walk_deinit(struct stack_walk *walk)
{
	ts_lines_deinit(&walk->lines);
	ts_u64_vector_deinit(&walk->addresses);
}

static bool scan_word(struct ts_text *rest, const char *word)
{
	size_t size = strlen(word);
	*rest = ts_text_trim(*rest);
	if (rest->size < size || strncasecmp(rest->data, word, size) != 0)
		return false;
	*rest = ts_text_skip(*rest, size);
	return true;
}

static bool scan_number(struct ts_text *rest, uint64_t *ret)
{
	*rest = ts_text_trim(*rest);
	return ts_parse_decimal(ts_scan_all(rest, isdigit), ret);
}

/* "1: 2 [3: 4]" */
static bool scan_figures(struct ts_text *rest, uint64_t *ret)
{
	static const char *const after[FIGURES] = { ":", "[", ":", "]" };
	for (size_t i = 0; i < FIGURES; i++)
		if (!scan_number(rest, &ret[i]) || !scan_word(rest, after[i]))
			return false;
	return true;
}

static bool parse_header(struct ts_text line, struct heap_header *ret)
{
	*ret = (struct heap_header){ .is_jemalloc = scan_word(&line, "heap_v2/") };
	if (ret->is_jemalloc)
		return scan_number(&line, &ret->rate) && !line.size;
	if (!scan_word(&line, "heap") || !scan_word(&line, "profile:") ||
	    !scan_figures(&line, (uint64_t[FIGURES]){ 0 }) || !scan_word(&line, "@"))
		return false;
	if (scan_word(&line, "heap_v2") || scan_word(&line, "heapz_v2")) {
		ret->rate = DEFAULT_RATE;
		return !line.size || (scan_word(&line, "/") && scan_number(&line, &ret->rate));
	}
	if (!scan_word(&line, "heap/"))
		return scan_word(&line, "heapprofile") || scan_word(&line, "growth");
	/* The first version, which Go's text still has, gives twice the mean. */
	bool has_rate = scan_number(&line, &ret->rate);
	ret->rate /= 2;
	return has_rate;
}

static bool is_comment(struct ts_text line)
{
	return !line.size || *line.data == '#';
}

static bool detect_heap(struct ts_text head, bool is_jemalloc)
{
	struct heap_header header;
	for (size_t titles = 0; head.size && titles <= MAX_TITLE_LINES;) {
		struct ts_text line = ts_text_trim(ts_text_next_line(&head));
		if (parse_header(line, &header))
			return header.is_jemalloc == is_jemalloc;
		titles += !is_comment(line);
	}
	return false;
}

static bool detect_tcmalloc(struct ts_text head)
{
	return detect_heap(head, false);
}

static bool detect_jemalloc(struct ts_text head)
{
	return detect_heap(head, true);
}

/* Each byte is equally likely to be sampled, so a stack's objects are as likely as one of their
 * mean size. False if the result cannot be. */
static bool scale(uint64_t rate, uint64_t *objects, uint64_t *bytes)
{
	if (rate <= 1 || !*objects || !*bytes)
		return *objects <= INT64_MAX && *bytes <= INT64_MAX;
	double chance = -expm1(-(double)*bytes / (double)*objects / (double)rate);
	double all_objects = (double)*objects / chance, all_bytes = (double)*bytes / chance;
	if (all_objects >= 0x1p63 || all_bytes >= 0x1p63)
		return false;
	*objects = llround(all_objects);
	*bytes = llround(all_bytes);
	return true;
}

static bool scan_scaled_figures(const struct stack_walk *walk, struct ts_text *rest, uint64_t *ret)
{
	uint64_t rate = walk->profile->header.rate;
	return scan_figures(rest, ret) && scale(rate, &ret[LIVE_OBJECTS], &ret[LIVE_BYTES]) &&
	       scale(rate, &ret[ALL_OBJECTS], &ret[ALL_BYTES]);
}

/* "@ 0x1 0x2" */
static bool scan_addresses(struct stack_walk *walk, struct ts_text rest)
{
	walk->addresses.size = 0;
	if (!scan_word(&rest, "@"))
		return false;
	for (struct ts_text word; (word = ts_text_next_word(&rest)).size;) {
		uint64_t address;
		if (!ts_parse_hex(word, &address))
			return false;
		if (!ts_u64_vector_append(&walk->addresses, address)) {
			walk->lines.error = &ts_enomem;
			return false;
		}
	}
	return true;
}

static void forget_waiting(struct stack_walk *walk)
{
	if (walk->waiting_line)
		ts_tally_add(&walk->skipped, walk->waiting_line);
	walk->waiting_line = 0;
}

/* Says whether the line completes a stack. */
static bool read_jemalloc_line(struct stack_walk *walk, struct ts_text line, uint64_t *figures)
{
	uint64_t number = walk->lines.number;
	bool is_stack = *line.data == '@', is_sum = scan_word(&line, "t*:");
	if (is_sum && walk->waiting_line && scan_scaled_figures(walk, &line, figures)) {
		walk->waiting_line = 0;
		return true;
	}
	/* The sum of the whole profile is not needed, and each thread's share is in its stack's. */
	bool is_known = !is_stack && !walk->waiting_line &&
			(is_sum || scan_word(&line, "f:") ||
			 (scan_word(&line, "t") && scan_number(&line, &(uint64_t){ 0 }) &&
			  scan_word(&line, ":")));
	forget_waiting(walk);
	if (is_stack && scan_addresses(walk, line))
		walk->waiting_line = number;
	else if (!is_known)
		ts_tally_add(&walk->skipped, number);
	return false;
}

static bool read_gperftools_line(struct stack_walk *walk, struct ts_text line, uint64_t *figures)
{
	if (scan_scaled_figures(walk, &line, figures) && scan_addresses(walk, line))
		return true;
	ts_tally_add(&walk->skipped, walk->lines.number);
	return false;
}

static struct ts_error *read_stack_line(struct stack_walk *walk, struct ts_text line)
{
	struct heap_profile *profile = walk->profile;
	uint64_t figures[FIGURES];
	if (!(profile->header.is_jemalloc ? read_jemalloc_line : read_gperftools_line)(walk, line,
										       figures))
		return NULL;
	walk->has_history |= figures[ALL_OBJECTS] || figures[ALL_BYTES];
	return walk->puts ? ts_process_map_put(&profile->map, walk->sink, &walk->addresses, figures)
			  : NULL;
}

static struct ts_error *walk_stacks(struct stack_walk *walk)
{
	struct heap_profile *profile = walk->profile;
	struct ts_lines *lines = &walk->lines;
	*lines = (struct ts_lines){ .file.fd = profile->map.trace->fd, .allows_nul = true };
	struct ts_error *err = NULL;
	bool is_in_map = false;
	for (struct ts_text line;
	     !err && !(is_in_map && walk->puts) && ts_lines_next(lines, &line);) {
		struct ts_text rest = line = ts_text_trim(line);
		if (is_comment(line) || lines->number <= profile->header_line)
			continue;
		if (!profile->header_line)
			profile->header_line =
				parse_header(line, &profile->header) ? lines->number : 0;
		else if (scan_word(&rest, "MAPPED_LIBRARIES"))
			is_in_map = true;
		else if (parse_header(line, &(struct heap_header){ 0 }))
			err = ts_error_format(TS_ERROR_BAD_TRACE,
					      "another profile begins here; give one at a time");
		else if ((is_in_map |= ts_maps_line_parse(line, &(struct ts_maps_line){ 0 })))
			err = walk->puts
				      ? NULL
				      : ts_process_map_add_line(&profile->map, line, lines->number);
		else
			err = read_stack_line(walk, line);
	}
	forget_waiting(walk);
	return ts_lines_finish(lines, err);
}

static struct ts_error *read_heap(const struct ts_trace *trace, struct ts_event_sink *sink)
{
	ts_cleanup(walk_deinit) struct stack_walk walk = { .profile = trace->state,
							   .sink = sink,
							   .puts = true };
	return walk_stacks(&walk);
}

static struct ts_error *open_heap(struct ts_trace *trace)
{
	static const struct ts_value all[] = { { "inuse_objects", "objects" },
					       { "inuse_space", "bytes" },
					       { "alloc_objects", "objects" },
					       { "alloc_space", "bytes" },
					       { 0 } };
	static const struct ts_value live[] = { { "inuse_objects", "objects" },
						{ "inuse_space", "bytes" },
						{ 0 } };
	struct heap_profile *profile = trace->state = calloc(1, sizeof(*profile));
	if (!profile || !(trace->profile.dropped_functions = strdup(allocator_functions)))
		return &ts_enomem;
	profile->map = (struct ts_process_map){ .trace = trace, .is_of_allocations = true };
	ts_cleanup(walk_deinit) struct stack_walk walk = { .profile = profile };
	struct ts_error *err = walk_stacks(&walk);
	if (!err && !profile->header_line)
		err = ts_error_format(TS_ERROR_BAD_TRACE,
				      "no line is the header of a heap profile, such as "
				      "'heap_v2/524288'; check the file, or leave out kind");
	trace->values = walk.has_history ? all : live;
	trace->main_value = LIVE_BYTES;
	trace->profile.bytes_per_sample = profile->header.rate > 1 ? profile->header.rate : 0;
	profile->map.max_depth = profile->header.is_jemalloc ? JEMALLOC_DEPTH : GPERFTOOLS_DEPTH;
	if (err || (err = read_heap(trace, NULL)))
		return err;
	ts_tally_warn(walk.skipped, "line",
		      "skipped, since it is not a whole stack with its figures", &trace->warnings);
	ts_process_map_warn(&profile->map, "line", walk.lines.number);
	return NULL;
}

const struct ts_reader ts_tcmalloc_reader = {
	.kind = "tcmalloc",
	.title = "gperftools heap profile",
	.yields = TS_FORM_STACKS | TS_FORM_SAMPLES,
	.detect = detect_tcmalloc,
	.open = open_heap,
	.read = read_heap,
	.close = close_heap,
};

const struct ts_reader ts_jemalloc_reader = {
	.kind = "jemalloc",
	.title = "jemalloc heap profile",
	.yields = TS_FORM_STACKS | TS_FORM_SAMPLES,
	.detect = detect_jemalloc,
	.open = open_heap,
	.read = read_heap,
	.close = close_heap,
};
