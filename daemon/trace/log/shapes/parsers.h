/** @file
 * The parsers of the table of shapes, and the steps that they share. */
#ifndef TS_LOG_PARSERS_H
#define TS_LOG_PARSERS_H

#include "common/module_match.h"
#include "common/scan.h"
#include "daemon/trace/log/state.h"

enum {
	TS_MAX_FRAME_DIGITS = 9,
	TS_LOWEST_BARE_ADDRESS = 0x1000,
};

/* sanitizers.c */
ts_log_parser ts_parse_sanitizer, ts_parse_summary, ts_parse_global;
/* glibc.c */
ts_log_parser ts_parse_glibc, ts_parse_static_glibc, ts_parse_ceph;
/* unwinders.c */
ts_log_parser ts_parse_gdb, ts_parse_systemd, ts_parse_eu_stack, ts_parse_gfortran;
ts_log_parser ts_parse_valgrind;
/* handlers.c */
ts_log_parser ts_parse_jvm, ts_parse_glog, ts_parse_envoy, ts_parse_boost, ts_parse_clickhouse;
ts_log_parser ts_parse_seastar;
/* mongodb.c, kernel.c and firmware.c */
ts_log_parser ts_parse_mongodb, ts_parse_kernel, ts_parse_dmesg, ts_parse_esp_idf, ts_parse_zephyr;

/** Note the modules that a line of that writer's lists. */
typedef struct ts_error *ts_module_lister(struct ts_log_state *state, struct ts_text line);
ts_must_check ts_module_lister ts_list_systemd_modules, ts_list_envoy_modules,
	ts_list_clickhouse_modules, ts_list_mongodb_modules;

static inline bool ts_holds(struct ts_text text, struct ts_text mark)
{
	return ts_text_find(text, mark);
}

bool ts_starts_like_a_path(struct ts_text text);
/** Unlike ts_text_cut_suffix(), it holds if @p text is nothing more. */
bool ts_ends_with(struct ts_text text, struct ts_text end);
/** Whether a line's number stands in it, as none does in the name of a symbol. */
bool ts_has_place(struct ts_text text);
/** Whether @p text is empty or ends as what loggers put before a line, and not with a word. */
bool ts_is_log_prefix(struct ts_text text);
/** Without the blanks and colour codes at its end. */
struct ts_text ts_trim_end(struct ts_text text);
/** The bracket that is still open at the end of @p text, or NULL. */
const char *ts_open_bracket(struct ts_text text);
bool ts_scan_blanks(struct ts_text *rest);
/** Hex digits without `0x`. */
bool ts_scan_digits(struct ts_text *rest, uint64_t *ret);
/** ts_scan_all() from the end. */
struct ts_text ts_cut_all(struct ts_text *text, int (*test)(int));

/** Take the word that ends @p before, if it is a number, as that of the frame. */
bool ts_log_cut_number(struct ts_text *before, struct ts_log_frame *frame);
/** The log gives @p source, which is "FUNCTION PLACE" or a function. */
void ts_log_finish(struct ts_log_frame *frame, struct ts_text source);
/** Names go in place of @p name, which may be a writer's word for none, or have a place already. */
void ts_log_name(struct ts_log_frame *frame, struct ts_text name);
/** The frame runs from @p start to @p rest. Names go in after it, unless they are there. */
void ts_log_end_at(struct ts_log_frame *frame, const char *start, struct ts_text rest);

#endif
