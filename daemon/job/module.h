/** @file
 * A binary that a job has tried to open. Its failure does not fail its neighbours. */
#ifndef TS_MODULE_H
#define TS_MODULE_H

#include "daemon/job/request.h"

/** A zeroed one is closed. */
struct ts_module {
	struct ts_binary binary;
	struct ts_error *failure; /* NULL exactly when `binary.index` is there. */
};

void ts_module_open(struct ts_module *module, const struct ts_request *request, const char *id,
		    int64_t deadline);
void ts_module_close(struct ts_module *module);

/** "ok", "missing", "pending", "unavailable" or "invalid". */
const char *ts_module_status(const struct ts_module *module);
/** The reason for each of a failed module's addresses. */
enum ts_reason ts_module_reason(const struct ts_module *module);
/** Add its failure, or why its answers are poorer, each after "LABEL: ". */
void ts_module_warn(const struct ts_module *module, const char *label,
		    struct ts_warnings *warnings);

#endif
