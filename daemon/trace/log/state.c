#include "daemon/trace/log/state.h"

#include <inttypes.h>
#include <limits.h>

#include "common/digest.h"
#include "daemon/trace/log/shapes/parsers.h"

enum {
	MAX_LISTED_MODULES = 1024
};

void ts_log_forget_modules(struct ts_log_state *state, enum ts_log_style style)
{
	size_t kept = 0;
	ts_vector_for_each (module, &state->modules) {
		if (style && module->style != style) {
			state->modules.data[kept++] = *module;
			continue;
		}
		free(module->path);
		free(module->build_id);
		state->has_changed = true;
	}
	state->modules.size = kept;
}

void ts_log_state_deinit(struct ts_log_state *state)
{
	ts_log_forget_modules(state, TS_LOG_NONE);
	ts_listed_module_vector_deinit(&state->modules);
}

struct ts_error *ts_log_list_module(struct ts_log_state *state, struct ts_listed_module place,
				    struct ts_text path, struct ts_text build_id)
{
	if (state->modules.size == MAX_LISTED_MODULES || path.size > PATH_MAX ||
	    build_id.size >= sizeof(struct ts_id))
		return NULL;
	place.path = strndup(path.size ? path.data : "", path.size);
	place.build_id = strndup(build_id.size ? build_id.data : "", build_id.size);
	state->has_changed = true;
	if (place.path && place.build_id && ts_listed_module_vector_append(&state->modules, place))
		return NULL;
	free(place.path);
	free(place.build_id);
	return &ts_enomem;
}

bool ts_log_is_adjacent(const struct ts_log_state *state)
{
	if (state->present_inner_line || state->inner_line)
		return !state->distance && state->present_inner_line - state->inner_line <= 1;
	return state->distance <= 1;
}

bool ts_log_is_titled(const struct ts_log_state *state, const struct ts_log_frame *frame)
{
	return ts_log_is_adjacent(state) &&
	       (state->title == TS_TITLE_BACKTRACE ||
		(state->is_titled && ts_log_family(state->style) == ts_log_family(frame->style)));
}

static void mark_line(struct ts_log_state *state)
{
	state->distance = 0;
	state->inner_line = state->present_inner_line;
}

/* The inlined frames that an earlier run has added repeat their number. gdb prints frame 0 as it
 * opens a core, and then perhaps another thread's. */
static bool ends_stack(const struct ts_log_state *state, const struct ts_log_frame *frame)
{
	if (frame->has_number && state->has_number)
		return frame->number < state->number ||
		       (frame->number == state->number &&
			(!frame->is_finished ||
			 (frame->style == TS_LOG_GDB && !frame->number &&
			  !ts_log_is_adjacent(state)) ||
			 ts_log_style_has(frame->style, TS_SHAPE_RENUMBERS)));
	return ts_log_shapes[frame->style].order != TS_ENDS_AT_MARK &&
	       (state->title || !ts_log_is_adjacent(state));
}

static uint64_t key_of(const struct ts_log_frame *frame)
{
	return frame->address ^ (frame->size << 32);
}

/* The stack may hold its leading pc again. glibc's does so after libc's frame, which tells. */
static bool find_pc(const struct ts_log_state *state, struct ts_log_frame *frame)
{
	if (!state->pc || frame->leads || ts_log_family(frame->style) == TS_LOG_GLIBC)
		return false;
	if (frame->rule == TS_RULE_RETURNS && frame->origin == TS_FROM_PROCESS)
		frame->rule = TS_RULE_ONLY_RETURNS;
	if (key_of(frame) != state->pc && key_of(frame) + frame->step != state->pc)
		return false;
	frame->address += state->pc - key_of(frame);
	return frame->is_pc = true;
}

static void follow_stack(struct ts_log_state *state, struct ts_log_frame *frame)
{
	bool is_kin = ts_log_family(state->style) == ts_log_family(frame->style);
	if (is_kin && state->leads && !frame->leads) {
		frame->begins_stack = frame->repeats_stack =
			find_pc(state, frame) ||
			ts_log_style_has(frame->style, TS_SHAPE_REPEATS_PC);
	} else {
		frame->begins_stack |= !is_kin || frame->leads || ends_stack(state, frame);
		if (frame->begins_stack)
			state->pc = frame->leads ? key_of(frame) : 0;
		find_pc(state, frame);
	}
	frame->follows_gap = !frame->begins_stack && frame->has_number && state->has_number &&
			     frame->number > state->number + 1;
	state->is_titled = ts_log_is_titled(state, frame);
	state->style = frame->style;
	state->number = frame->number;
	state->has_number = frame->has_number;
	state->leads = frame->leads;
	state->has_shards |= frame->style == TS_LOG_SEASTAR && frame->step;
	state->title = TS_TITLE_NONE;
	mark_line(state);
}

void ts_log_follow_frame(struct ts_log_state *state, struct ts_log_frame *frame)
{
	enum ts_log_order order = ts_log_shapes[frame->style].order;
	frame->serial = state->serial++;
	frame->is_aside |= order == TS_IN_NO_STACK;
	frame->is_pc |= frame->leads;
	frame->has_number |= order == TS_ENDS_AT_LOWER_NUMBER && !frame->leads;
	if (frame->is_finished)
		frame->path = frame->symbol = (struct ts_text){ 0 };
	if (!frame->is_aside)
		follow_stack(state, frame);
	else if (frame->style == state->style && ts_log_is_adjacent(state))
		mark_line(state); /* The kernel lists what it doubts among its frames. */
	if (frame->rule == TS_RULE_PC_THEN_RETURNS)
		frame->is_pc |= frame->has_number ? !frame->number : frame->begins_stack;
	frame->is_return_address |= frame->rule != TS_RULE_STEPPED && !frame->is_pc;
}

static struct ts_error *note_path(const struct ts_log_state *state, struct ts_text path)
{
	if (!state->paths || path.size > PATH_MAX || ts_ends_with(path, TS_TEXT(" (deleted)")) ||
	    ts_string_set_size(state->paths) == TS_MAX_TRACE_MODULES)
		return NULL;
	return ts_string_set_add(state->paths, path) == TS_NOT_FOUND ? &ts_enomem : NULL;
}

static void follow_title(struct ts_log_state *state, struct ts_text line)
{
	static const char *const titles[] = { "acktrace:", " call trace:", NULL };
	static const char *const within_oops[] = { "TASK>", "IRQ>", "NMI>", " [inline]", NULL };
	bool is_in_oops = state->style == TS_LOG_KERNEL;
	if (ts_text_any(line, ts_ends_with, titles))
		state->title = TS_TITLE_BACKTRACE;
	else if (ts_holds(line, TS_TEXT("Native frames:")))
		state->title = TS_TITLE_NATIVE_FRAMES;
	else if (is_in_oops && ts_holds(line, TS_TEXT(" Comm: ")))
		state->style = TS_LOG_NONE; /* Each dump of the kernel's begins so. */
	else if (!is_in_oops || !ts_text_any(line, ts_ends_with, within_oops) ||
		 !ts_log_is_adjacent(state))
		return;
	mark_line(state);
	state->has_changed = true;
}

struct ts_error *ts_log_follow_text(struct ts_log_state *state, struct ts_text line)
{
	line = ts_trim_end(line);
	follow_title(state, line);
	if (!state->has_shards && ts_holds(line, TS_TEXT(" on shard ")))
		state->has_changed = state->has_shards = true;
	/* A memory map, or coredumpctl, gives the path of a module whose frames have its name. */
	const char *path = ts_text_find(line, TS_TEXT(" /"));
	if (path && (ts_holds(line, TS_TEXT(" r-xp ")) || ts_holds(line, TS_TEXT("Executable: /"))))
		return note_path(state, ts_text_between(path + 1, ts_text_end(line)));
	struct ts_error *err;
	if ((err = ts_list_systemd_modules(state, line)) ||
	    (err = ts_list_envoy_modules(state, line)))
		return err;
	return ts_list_clickhouse_modules(state, line);
}

/* In hex after a mark, so that it is one word even if it is empty. */
static void write_string(const char *string, struct ts_buffer *out)
{
	ts_buffer_char(out, '=');
	for (; *string; string++)
		ts_buffer_format(out, "%02x", (unsigned char)*string);
	ts_buffer_char(out, ' ');
}

static bool read_string(struct ts_text word, struct ts_buffer *out)
{
	uint64_t byte;
	if (!ts_scan(&word, TS_TEXT("=")))
		return false;
	for (; word.size >= 2 && ts_parse_hex((struct ts_text){ word.data, 2 }, &byte);
	     word = ts_text_skip(word, 2))
		ts_buffer_char(out, (char)byte);
	return !word.size;
}

static void write_numbers(const uint64_t *numbers, size_t count, struct ts_buffer *out)
{
	for (size_t i = 0; i < count; i++)
		ts_buffer_format(out, "%" PRIu64 " ", numbers[i]);
}

static bool read_numbers(struct ts_text *text, uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!ts_parse_decimal(ts_text_next_word(text), &numbers[i]))
			return false;
	return true;
}

void ts_log_state_write(const struct ts_log_state *state, struct ts_buffer *out)
{
	const uint64_t numbers[] = { state->style,	state->number,	   state->has_number,
				     state->leads,	state->is_titled,  state->pc,
				     state->title,	state->distance,   state->inner_line,
				     state->expects_pc, state->has_shards, state->modules.size };
	write_numbers(numbers, TS_ARRAY_SIZE(numbers), out);
	ts_vector_for_each (module, &state->modules) {
		write_numbers((uint64_t[]){ module->style, module->start, module->size }, 3, out);
		write_string(module->path, out);
		write_string(module->build_id, out);
	}
}

struct ts_error *ts_log_state_restore(struct ts_log_state *state, struct ts_text *text,
				      bool *is_valid_ret)
{
	uint64_t n[12];
	*is_valid_ret = read_numbers(text, n, TS_ARRAY_SIZE(n)) && n[0] < TS_LOG_STYLE_COUNT &&
			n[6] <= TS_TITLE_NATIVE_FRAMES;
	if (!*is_valid_ret)
		return NULL;
	*state = (struct ts_log_state){ n[0], n[1], n[2], n[3], n[4],  n[5],
					n[6], n[7], n[8], n[9], n[10], .paths = state->paths };
	struct ts_error *err = NULL;
	for (uint64_t i = 0, count = n[11]; i < count && *is_valid_ret && !err; i++) {
		ts_cleanup(ts_buffer_deinit) struct ts_buffer path = { 0 }, id = { 0 };
		*is_valid_ret = read_numbers(text, n, 3) && n[0] < TS_LOG_STYLE_COUNT &&
				read_string(ts_text_next_word(text), &path) &&
				read_string(ts_text_next_word(text), &id);
		if (*is_valid_ret && !(err = ts_buffer_check(&path)) &&
		    !(err = ts_buffer_check(&id)))
			err = ts_log_list_module(
				state, (struct ts_listed_module){ n[0], n[1], n[2], NULL, NULL },
				ts_buffer_view(&path), ts_buffer_view(&id));
	}
	state->has_changed = false;
	return err;
}
