#include "daemon/job/module.h"

#include "daemon/resolve/facts.h"

void ts_module_open(struct ts_module *module, const struct ts_request *request, const char *id,
		    int64_t deadline)
{
	module->failure = ts_binary_open(&module->binary, request->service->resolver,
					 request->caller.space, id, deadline);
	/* A cache that turned out damaged has been replaced by now. */
	if (module->failure && module->failure->code == TS_ERROR_DAMAGED) {
		ts_module_close(module);
		module->failure = ts_binary_open(&module->binary, request->service->resolver,
						 request->caller.space, id, deadline);
	}
	if (module->failure || !ts_facts_is_kind(module->binary.plan->named->facts, "bitcode"))
		return;
	module->binary.index = NULL;
	module->failure = ts_error_format(
		TS_ERROR_NOT_ELF,
		"it is LLVM bitcode, which has no addresses; give the linked program");
}

void ts_module_close(struct ts_module *module)
{
	ts_binary_close(&module->binary);
	ts_error_destroy(ts_steal(module->failure));
}

enum ts_reason ts_module_reason(const struct ts_module *module)
{
	if (!module->failure)
		return TS_REASON_NONE;
	enum ts_error_code code = module->failure->code;
	if (code == TS_ERROR_MISSING || code == TS_ERROR_UNBOUND)
		return TS_REASON_MODULE_MISSING;
	if (code == TS_ERROR_PENDING)
		return TS_REASON_MODULE_PENDING;
	return ts_error_code_status(code) >= 500 ? TS_REASON_MODULE_UNAVAILABLE
						 : TS_REASON_MODULE_INVALID;
}

const char *ts_module_status(const struct ts_module *module)
{
	return module->failure ? ts_reason_name(ts_module_reason(module)) + strlen("module_")
			       : "ok";
}

void ts_module_warn(const struct ts_module *module, const char *label, struct ts_warnings *warnings)
{
	if (module->failure) {
		ts_warn(warnings, "%s: %s", label, module->failure->message);
		return;
	}
	ts_warnings_merge(warnings, label, &module->binary.plan->warnings);
	ts_warnings_merge(warnings, label, module->binary.index_warnings);
}
