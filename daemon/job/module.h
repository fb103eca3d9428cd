/** @file
 * A binary that a job has tried to open. Its failure does not fail its neighbours. Every job
 * names its locations here: ts_module_locate(), and then ts_module_name(). */
#ifndef TS_MODULE_H
#define TS_MODULE_H

#include "daemon/job/request.h"
#include "daemon/trace/trace.h"
#include "daemon/trace/xray/map.h"

/** What the locations in a module stand for. Zeroed, they are link-time addresses. */
struct ts_addressing {
	enum ts_location_kind kind;
	/** Of addresses, the load bias. Relative ones count from this link-time address. File
	 * offsets are given as addresses in a mapping at `base` of the file from `offset` on. */
	uint64_t base, offset;
	const struct ts_xray_map *map; /* If not NULL, it stands in for the binary's own. */
};

/** A zeroed one is closed. */
struct ts_module {
	struct ts_binary binary;
	struct ts_error *failure; /* NULL exactly when `binary.index` is there. */
	struct ts_addressing addressing;
	enum ts_index_kind index_kind; /* What ts_module_open() asks for. */
};

void ts_module_open(struct ts_module *module, const struct ts_request *request, const char *id,
		    int64_t deadline);
/** The same among the files of @p space. NULL is the caller's. */
void ts_module_open_in(struct ts_module *module, const struct ts_request *request,
		       const char *space, const char *id, int64_t deadline);
void ts_module_close(struct ts_module *module);

/** Whether its binary is a JIT's map or kallsyms. */
bool ts_module_is_symbol_map(const struct ts_module *module);
/** "ok", "missing", "pending", "unavailable" or "invalid". */
const char *ts_module_status(const struct ts_module *module);
/** The reason for each of a failed module's addresses. */
enum ts_reason ts_module_reason(const struct ts_module *module);
/** The members `builds` and `build_count`, if its binary was uploaded with labels. */
void ts_module_write_builds(const struct ts_module *module, struct ts_json *json);
/** Add its failure, or why its answers are poorer, each after "LABEL: ". */
void ts_module_warn(const struct ts_module *module, const char *label,
		    struct ts_warnings *warnings);

/** Whether the binary has a symbol called @p name. If so, @p address_ret, unless it is NULL, gets
 * the address of the last. */
ts_must_check struct ts_error *ts_find_symbol(const struct ts_index *index, const char *name,
					      bool *found_ret, uint64_t *address_ret);

struct ts_link_address {
	uint64_t value;
	enum ts_reason reason; /* Why there is none, or TS_REASON_NONE. */
};

/** A return address lies behind its call, perhaps on another line, so the byte before is taken. */
ts_must_check struct ts_error *ts_module_locate(const struct ts_module *module, uint64_t location,
						bool is_return_address,
						struct ts_link_address *ret);
/** @p answer gets the frames, or the reason why there are none. @p flags are ts_index_lookup()'s.
 */
ts_must_check struct ts_error *ts_module_name(const struct ts_module *module,
					      struct ts_link_address address, unsigned flags,
					      struct ts_answer *answer);

#endif
