#include "tests/fuzz/index_walk.h"

#include "daemon/index/locals.h"
#include "tests/fuzz/fuzz.h"

enum {
	MAX_ENTRIES = 48, /* Of each table. */
	STEPS = 6,	  /* Lookups in each symbol. */
};

struct walk {
	struct ts_text image;
	bool is_sound;
	struct ts_index *index;
	struct ts_answer answer;
	unsigned lookups;
};

static bool is_read(const struct walk *walk, struct ts_error *err)
{
	if (!err)
		return true;
	if (walk->is_sound || err->code != TS_ERROR_DAMAGED)
		ts_fuzz_succeeds(err);
	ts_error_destroy(err);
	return false;
}

static void check_text(const struct walk *walk, struct ts_text text)
{
	uintptr_t offset = (uintptr_t)text.data - (uintptr_t)walk->image.data;
	TS_REQUIRE(!text.size ||
		   (offset <= walk->image.size && text.size <= walk->image.size - offset));
	TS_REQUIRE(!walk->is_sound || ts_fuzz_is_one_line(text));
}

static void check_name(const struct walk *walk, struct ts_name name)
{
	check_text(walk, name.linkage);
	check_text(walk, name.demangled);
}

static void list_locals(struct walk *walk, uint64_t address)
{
	ts_cleanup(ts_local_vector_deinit) struct ts_local_vector locals = { 0 };
	if (!is_read(walk, ts_index_locals(walk->index, address, &locals)))
		return;
	ts_vector_for_each (local, &locals) {
		check_text(walk, local->function);
		check_text(walk, local->name);
		check_text(walk, local->file);
	}
}

static void look_up(struct walk *walk, uint64_t address)
{
	const struct ts_answer *answer = &walk->answer;
	unsigned flags = walk->lookups++ % (2 * TS_LOOKUP_DEFINED_NAME);
	if (!is_read(walk, ts_index_lookup(walk->index, address, flags, &walk->answer)))
		return;
	TS_REQUIRE(answer->reason < TS_REASON_COUNT);
	TS_REQUIRE((answer->reason == TS_REASON_NONE) == (answer->frames.size > 0));
	ts_vector_for_each (frame, &answer->frames) {
		check_name(walk, frame->function);
		check_text(walk, frame->file);
	}
	ts_vector_for_each (alias, &answer->aliases)
		check_name(walk, *alias);
	check_name(walk, answer->symbol);
	if (walk->is_sound && answer->symbol.linkage.size)
		TS_REQUIRE(answer->symbol_start <= address);
	enum ts_reason reason;
	if (is_read(walk, ts_index_probe(walk->index, address, &reason)))
		TS_REQUIRE(reason == answer->reason);
	list_locals(walk, address);
}

static void walk_symbols(struct walk *walk, const struct ts_index_info *info)
{
	for (size_t i = 0; i < info->symbol_count + info->stub_count && i < MAX_ENTRIES; i++) {
		struct ts_symbol symbol;
		if (!is_read(walk, ts_index_symbol(walk->index, i, &symbol)))
			continue;
		check_name(walk, symbol.name);
		TS_REQUIRE(!walk->is_sound || !symbol.section ||
			   symbol.section < info->section_count);
		for (uint64_t step = 0; step <= STEPS && step <= symbol.size; step++)
			look_up(walk, symbol.address + step * (symbol.size / STEPS + 1));
	}
}

static void walk_layout(struct walk *walk, const struct ts_index_info *info)
{
	for (size_t i = 0; i < info->section_count && i < MAX_ENTRIES; i++) {
		struct ts_section section;
		if (!is_read(walk, ts_index_section(walk->index, i, &section)))
			continue;
		check_text(walk, section.name);
		look_up(walk, section.address + section.size / 2);
	}
	for (size_t i = 0; i < info->sled_count && i < MAX_ENTRIES; i++) {
		struct ts_sled sled;
		if (is_read(walk, ts_index_sled(walk->index, i, &sled)))
			look_up(walk, sled.function);
	}
	uint64_t address;
	enum ts_reason reason;
	if (is_read(walk, ts_index_file_offset(walk->index, 0x400, &address, &reason)) && !reason)
		look_up(walk, address);
	if (is_read(walk, ts_index_load_address(walk->index, &address)))
		look_up(walk, address);
	bool found;
	if (is_read(walk, ts_index_code_mapping(walk->index, 0x1000, &address, &found)) && found)
		look_up(walk, address);
}

void ts_fuzz_walk_index(struct ts_text image, bool is_sound)
{
	struct walk walk = { .image = image, .is_sound = is_sound };
	struct ts_index_image whole = { .data = (const unsigned char *)image.data,
					.size = image.size };
	if (!is_read(&walk, ts_index_create(&whole, &walk.index)))
		return;
	look_up(&walk, 0);
	look_up(&walk, UINT64_MAX);
	walk_symbols(&walk, ts_index_info(walk.index));
	walk_layout(&walk, ts_index_info(walk.index));
	ts_answer_deinit(&walk.answer);
	ts_index_destroy(walk.index);
}
