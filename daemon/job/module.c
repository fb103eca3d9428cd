#include "daemon/job/module.h"

#include <elf.h>

#include "daemon/job/stored_files.h"
#include "daemon/job/xray/xray_ids.h"

void ts_module_open(struct ts_module *module, const struct ts_request *request, const char *id,
		    int64_t deadline)
{
	ts_module_open_in(module, request, NULL, id, deadline);
}

void ts_module_open_in(struct ts_module *module, const struct ts_request *request,
		       const char *space, const char *id, int64_t deadline)
{
	space = space ? space : request->caller.space;
	module->failure = ts_binary_open_index(&module->binary, request->service->resolver, space,
					       id, module->index_kind, deadline);
	/* A cache that turned out damaged has been replaced by now. */
	if (module->failure && module->failure->code == TS_ERROR_DAMAGED) {
		ts_module_close(module);
		module->failure = ts_binary_open_index(&module->binary, request->service->resolver,
						       space, id, module->index_kind, deadline);
	}
	if (module->failure || module->binary.plan->named->info->kind != TS_KIND_BITCODE)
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

bool ts_module_is_symbol_map(const struct ts_module *module)
{
	return module->binary.index && ts_index_info(module->binary.index)->machine == EM_NONE;
}

void ts_module_write_builds(const struct ts_module *module, struct ts_json *json)
{
	const struct ts_plan *plan = module->binary.plan;
	if (plan && plan->labelled)
		ts_write_builds(json, plan->labelled);
}

void ts_module_warn(const struct ts_module *module, const char *label, struct ts_warnings *warnings)
{
	if (module->failure) {
		ts_warn(warnings, "%s: %s", label, module->failure->message);
		return;
	}
	if (ts_module_is_symbol_map(module))
		return; /* Nothing could add to it. */
	ts_warnings_merge(warnings, label, &module->binary.plan->warnings);
	ts_warnings_merge(warnings, label, module->binary.index_warnings);
}

/* From the end, where the global ones are. */
struct ts_error *ts_find_symbol(const struct ts_index *index, const char *name, bool *found_ret,
				uint64_t *address_ret)
{
	const struct ts_text wanted = ts_text_of(name);
	struct ts_symbol symbol;
	*found_ret = false;
	for (size_t i = ts_index_info(index)->symbol_count; !*found_ret && i--;) {
		struct ts_error *err = ts_index_symbol(index, i, &symbol);
		if (err)
			return err;
		if ((*found_ret = ts_text_equal(symbol.name.linkage, wanted)) && address_ret)
			*address_ret = symbol.address;
	}
	return NULL;
}

/* One that was excluded, or never sought, has neither an index nor a failure. */
static enum ts_reason reason_without_index(const struct ts_module *module)
{
	return module->failure ? ts_module_reason(module) : TS_REASON_MODULE_MISSING;
}

static struct ts_error *locate_file_offset(const struct ts_module *module, uint64_t location,
					   struct ts_link_address *ret)
{
	const struct ts_addressing *addressing = &module->addressing;
	uint64_t offset;
	ret->value = location - addressing->base;
	if (location >= addressing->base &&
	    !__builtin_add_overflow(ret->value, addressing->offset, &offset))
		return ts_index_file_offset(module->binary.index, offset, &ret->value,
					    &ret->reason);
	ret->reason = TS_REASON_OUTSIDE_SEGMENTS;
	return NULL;
}

/* The kernel lays out the sections of code in order, but for those of the module's start. The index
 * lacks their alignments, so only the first is sure of its place. */
static struct ts_error *locate_in_kernel_module(const struct ts_index *index, uint64_t location,
						struct ts_link_address *ret)
{
	ret->reason = TS_REASON_AMBIGUOUS_SECTION;
	for (size_t i = 1; i < ts_index_info(index)->section_count; i++) {
		struct ts_section section;
		struct ts_error *err = ts_index_section(index, i, &section);
		if (err)
			return err;
		if (!(section.flags & SHF_EXECINSTR) || !section.size ||
		    ts_text_starts_with(section.name, TS_TEXT(".init")))
			continue;
		if (location < section.size)
			*ret = (struct ts_link_address){ .value = section.address + location };
		break;
	}
	return NULL;
}

static struct ts_error *locate_xray_id(const struct ts_module *module, uint64_t location,
				       struct ts_link_address *ret)
{
	struct ts_xray_map_entry entry;
	struct ts_error *err = ts_xray_find_entry(module, (int32_t)location, &entry);
	*ret = (struct ts_link_address){ entry.function,
					 entry.sled_kinds ? TS_REASON_NONE : TS_REASON_UNKNOWN_ID };
	return err;
}

struct ts_error *ts_module_locate(const struct ts_module *module, uint64_t location,
				  bool is_return_address, struct ts_link_address *ret)
{
	const struct ts_addressing *addressing = &module->addressing;
	location -= is_return_address;
	*ret = (struct ts_link_address){ .value = location };
	if (!module->binary.index && !addressing->map)
		ret->reason = reason_without_index(module);
	else if (addressing->kind == TS_LOCATION_ADDRESS)
		ret->value -= addressing->base; /* A load bias may be negative, so this may wrap. */
	else if (addressing->kind == TS_LOCATION_FILE_OFFSET)
		return locate_file_offset(module, location, ret);
	else if (addressing->kind == TS_LOCATION_KERNEL_MODULE)
		return locate_in_kernel_module(module->binary.index, location, ret);
	else if (addressing->kind == TS_LOCATION_XRAY_ID)
		return locate_xray_id(module, location, ret);
	else if (__builtin_add_overflow(location, addressing->base, &ret->value))
		ret->reason = TS_REASON_OUTSIDE_CODE;
	return NULL;
}

struct ts_error *ts_module_name(const struct ts_module *module, struct ts_link_address address,
				unsigned flags, struct ts_answer *answer)
{
	const struct ts_index *index = module->binary.index;
	if (address.reason || !index) {
		answer->frames.size = answer->aliases.size = 0;
		*answer =
			(struct ts_answer){ .reason = address.reason ? address.reason
								     : reason_without_index(module),
					    .frames = answer->frames,
					    .aliases = answer->aliases };
		return NULL;
	}
	struct ts_error *err = ts_index_lookup(index, address.value, flags, answer);
	if (err || module->addressing.kind != TS_LOCATION_XRAY_ID || !answer->frames.size)
		return err;
	return ts_xray_place(index, address.value, ts_vector_last(&answer->frames));
}
