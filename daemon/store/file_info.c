#include "daemon/store/file_info.h"

#include "daemon/index/index.h"

const char *const ts_feature_names[] = { "symbols", "lines", "inlines", "xray", "go_table" };

/* No string is longer than its JSON, so room for the text is room for all of them. */
static const char *take_string(char **room, const json_t *value)
{
	const char *string = json_string_value(value), *copy = *room;
	if (string)
		*room = stpcpy(*room, string) + 1;
	return string ? copy : NULL;
}

static const char *take_member(char **room, const json_t *object, const char *key)
{
	return take_string(room, json_object_get(object, key));
}

static struct ts_file_link take_link(char **room, const json_t *link, const char *id_key)
{
	const char *name = take_member(room, link, "name");
	return (struct ts_file_link){ name, take_member(room, link, id_key) };
}

/* The place of @p value's string in @p names, or @p count. */
static size_t find_name(const json_t *value, const char *const *names, size_t count)
{
	size_t i = 0;
	while (i < count &&
	       !(json_is_string(value) && strcmp(json_string_value(value), names[i]) == 0))
		i++;
	return i;
}

static void read_words(const json_t *root, struct ts_file_info *info)
{
	static const char *const kinds[] = { "", "program", "debug", "bitcode" };
	static const char *const tables[] = { "", "dynamic", "mini", "full" };
	info->kind = find_name(json_object_get(root, "kind"), kinds, TS_ARRAY_SIZE(kinds)) %
		     TS_ARRAY_SIZE(kinds);
	info->symbol_table =
		find_name(json_object_get(root, "symbol_table"), tables, TS_ARRAY_SIZE(tables)) %
		TS_ARRAY_SIZE(tables);
	size_t i;
	const json_t *name;
	json_array_foreach (json_object_get(root, "has"), i, name) {
		size_t feature = find_name(name, ts_feature_names, TS_FEATURE_COUNT);
		if (feature < TS_FEATURE_COUNT)
			info->has[feature] = true;
	}
}

static struct ts_error *create(const json_t *root, struct ts_text json, int version,
			       struct ts_file_info **ret)
{
	const json_t *needed = json_object_get(root, "needs_dwo");
	const json_t *held = json_object_get(root, "dwo_ids");
	size_t needed_count = json_array_size(needed), held_count = json_array_size(held);
	size_t memory = sizeof(**ret) +
			((needed_count + held_count) * sizeof(struct ts_file_link)) +
			(2 * json.size) + 1;
	struct ts_file_info *info = calloc(1, memory);
	if (!info)
		return &ts_enomem;
	struct ts_file_link *links = (struct ts_file_link *)(info + 1);
	char *text = (char *)(links + needed_count + held_count), *room = text + json.size + 1;
	*info = (struct ts_file_info){ .needed_units = needed ? links : NULL,
				       .units = held ? links + needed_count : NULL,
				       .needed_unit_count = needed_count,
				       .unit_count = held_count,
				       .is_anonymous = json_object_get(root, "anonymous"),
				       .version = version,
				       .json = memcpy(text, json.data, json.size),
				       .memory = memory };
	read_words(root, info);
	info->kind_name = take_member(&room, root, "kind");
	info->build_id = take_member(&room, root, "build_id");
	info->crc32 = take_member(&room, root, "crc32");
	info->layout = take_member(&room, root, "layout");
	info->code = take_member(&room, root, "code");
	info->local_symbols = take_member(&room, root, "local_symbols");
	info->global_symbols = take_member(&room, root, "global_symbols");
	info->debuglink = take_link(&room, json_object_get(root, "debuglink"), "crc32");
	info->dwz = take_link(&room, json_object_get(root, "dwz"), "id");
	for (size_t i = 0; i < needed_count; i++)
		links[i] = take_link(&room, json_array_get(needed, i), "id");
	for (size_t i = 0; i < held_count; i++)
		links[needed_count + i].id = take_string(&room, json_array_get(held, i));
	*ret = info;
	return NULL;
}

struct ts_error *ts_file_info_of_tree(const json_t *root, int version, struct ts_file_info **ret)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	if (!root || !ts_json_dump(root, JSON_COMPACT, &text))
		return &ts_enomem;
	return create(root, ts_buffer_view(&text), version, ret);
}

struct ts_error *ts_file_info_parse(struct ts_text json, int version, struct ts_file_info **ret)
{
	ts_cleanup_json json_t *root = NULL;
	struct ts_error *err = ts_json_parse(json, NULL, NULL, &root);
	if (err || json_is_object(root))
		return err ? err : create(root, json, version, ret);
	return ts_error_format(
		TS_ERROR_DAMAGED,
		"what the catalog says of a file is no JSON object; restore a backup");
}

struct ts_error *ts_file_info_of_kind(const char *kind, struct ts_file_info **ret)
{
	ts_cleanup_json json_t *root = json_pack("{ss}", "kind", kind);
	return ts_file_info_of_tree(root, TS_INDEX_VERSION, ret);
}

struct ts_error *ts_file_info_copy(const struct ts_file_info *info, bool is_anonymous,
				   struct ts_file_info **ret)
{
	ts_cleanup_json json_t *root = NULL;
	struct ts_error *err = ts_json_parse(ts_text_of(info->json), NULL, NULL, &root);
	if (err)
		return err;
	json_object_del(root, "anonymous");
	if (is_anonymous && json_object_set_new(root, "anonymous", json_true()) < 0)
		return &ts_enomem;
	return ts_file_info_of_tree(root, info->version, ret);
}
