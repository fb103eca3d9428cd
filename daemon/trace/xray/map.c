#include "daemon/trace/xray/map.h"

#include "daemon/trace/xray/internal.h"
#include "daemon/trace/xray/yaml_stream.h"

/* In the order of their numbers in `xray_instr_map`. */
static const char *const sled_kinds[] = {
	"function-enter", "function-exit", "tail-exit", "log-args-enter",
	"custom-event",	  "typed-event",   NULL
};

void ts_xray_map_deinit(struct ts_xray_map *map)
{
	ts_xray_map_entry_vector_deinit(&map->entries);
	ts_pair_set_deinit(&map->numbers);
	ts_string_set_deinit(&map->names);
}

static uint32_t read_name(struct ts_yaml *yaml, struct ts_xray_map *map)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer name = { 0 };
	ts_buffer_text(&name, ts_yaml_text(yaml));
	for (size_t i = 0; i < name.size; i++)
		if ((unsigned char)name.data[i] < ' ')
			name.data[i] = '?';
	uint32_t number =
		name.size ? ts_string_set_add(&map->names, ts_buffer_view(&name)) : TS_NOT_FOUND;
	if (!yaml->error && (name.failed || (name.size && number == TS_NOT_FOUND)))
		yaml->error = &ts_enomem;
	return number;
}

static struct ts_xray_map_entry read_sled(struct ts_yaml *yaml, struct ts_xray_map *map)
{
	struct ts_xray_map_entry sled = { .name = TS_NOT_FOUND };
	bool has_id = false, has_function = false;
	for (ts_yaml_begin_mapping(yaml); ts_yaml_next_key(yaml);) {
		has_id |= ts_yaml_key_is(yaml, "id");
		has_function |= ts_yaml_key_is(yaml, "function");
		if (ts_yaml_key_is(yaml, "id"))
			sled.id = ts_yaml_int32(yaml);
		else if (ts_yaml_key_is(yaml, "function"))
			sled.function = ts_yaml_number(yaml, UINT64_MAX);
		else if (ts_yaml_key_is(yaml, "kind"))
			sled.sled_kinds = 1U << ts_yaml_choice(yaml, sled_kinds);
		else if (ts_yaml_key_is(yaml, "function-name"))
			sled.name = read_name(yaml, map);
		else
			ts_yaml_text(yaml);
	}
	if (!has_id || !has_function)
		ts_yaml_fail(yaml, "a sled lacks its id or its function");
	return sled;
}

static void add_sled(struct ts_yaml *yaml, struct ts_xray_map *map, struct ts_xray_map_entry sled)
{
	uint32_t number = ts_pair_set_add(&map->numbers, 0, (uint32_t)sled.id);
	if (number == TS_MAX_TIMED_FUNCTIONS) {
		ts_yaml_fail(yaml, "the map has more than %d functions", TS_MAX_TIMED_FUNCTIONS);
	} else if (number >= map->entries.size) {
		if (!ts_xray_map_entry_vector_ensure(&map->entries, number, sled))
			yaml->error = &ts_enomem;
	} else {
		struct ts_xray_map_entry *entry = &map->entries.data[number];
		if (entry->function != sled.function)
			ts_yaml_fail(yaml, "the id %d stands for two functions", sled.id);
		entry->sled_kinds |= sled.sled_kinds;
		if (entry->name == TS_NOT_FOUND)
			entry->name = sled.name;
	}
}

struct ts_error *ts_xray_map_read(struct ts_xray_map *map, int fd)
{
	struct ts_yaml yaml;
	ts_yaml_init(&yaml, fd, "an instrumentation map");
	for (bool is_list = ts_yaml_begin_list(&yaml); is_list && ts_yaml_next_item(&yaml);) {
		struct ts_xray_map_entry sled = read_sled(&yaml, map);
		if (!yaml.error)
			add_sled(&yaml, map, sled);
	}
	return ts_yaml_finish(&yaml);
}

const struct ts_xray_map_entry *ts_xray_map_find(const struct ts_xray_map *map, int32_t id)
{
	uint32_t number = ts_pair_set_find(&map->numbers, 0, (uint32_t)id);
	return number < map->entries.size ? &map->entries.data[number] : NULL;
}
