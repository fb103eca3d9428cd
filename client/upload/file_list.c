#include "client/upload/file_list.h"

#include <elf.h>
#include <errno.h>
#include <fts.h>

#include "client/files/companion_ids.h"
#include "client/files/stored.h"

TS_DEFINE_CLEANUP(FTS *, fts_close)

void ts_file_list_deinit(struct ts_file_list *list)
{
	ts_vector_for_each (item, &list->items) {
		free(item->path);
		ts_sent_binary_deinit(&item->binary);
		ts_error_destroy(item->failure);
	}
	ts_upload_item_vector_deinit(&list->items);
	ts_upload_group_vector_deinit(&list->groups);
	ts_string_set_deinit(&list->group_keys);
}

/* Takes the item's failure over. */
static struct ts_error *append(struct ts_file_list *list, const char *path,
			       struct ts_upload_item item)
{
	if ((item.path = strdup(path)) && ts_upload_item_vector_append(&list->items, item))
		return NULL;
	free(item.path);
	ts_error_destroy(item.failure);
	return &ts_enomem;
}

static struct ts_error *append_failure(struct ts_file_list *list, const char *path,
				       struct ts_error *failure)
{
	return append(list, path, (struct ts_upload_item){ .failure = failure });
}

/* No trace names a plain object file. Kernel modules and debug companions have the same type. */
static bool is_worth_storing(const struct ts_elf_identity *elf, bool holds_units)
{
	struct ts_id shared;
	return elf->type == ET_REL
		       ? holds_units || *elf->build_id.text || ts_read_dwz_id(elf, &shared)
		       : elf->type != ET_CORE;
}

/* Put the last item at the end of its group. */
static struct ts_error *join_group(struct ts_file_list *list, struct ts_text key)
{
	uint32_t item = list->items.size - 1, number = ts_string_set_add(&list->group_keys, key);
	if (!ts_upload_group_vector_ensure(&list->groups, number,
					   (struct ts_upload_group){ item, item }))
		return &ts_enomem;
	struct ts_upload_group *group = &list->groups.data[number];
	if (group->last != item)
		list->items.data[group->last].next_in_group = item;
	group->last = item;
	return NULL;
}

static struct ts_error *add_elf(struct ts_file_list *list, const struct ts_local_file *file,
				const struct ts_elf_identity *elf, bool was_found)
{
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector units = { 0 };
	struct ts_error *err = elf->type == ET_REL ? ts_read_dwo_ids(elf, &units) : NULL;
	if (err)
		return err;
	if (was_found && !is_worth_storing(elf, units.size)) {
		list->skipped++;
		return NULL;
	}
	struct ts_upload_item item = { .next_in_group = TS_NOT_FOUND,
				       .identity = ts_local_file_identity(file),
				       .was_found = was_found,
				       .holds_units = units.size };
	if ((err = append(list, file->name, item)))
		return err;
	return join_group(list, *elf->build_id.text ? ts_text_of(elf->build_id.text)
						    : ts_file_identity_key(&item.identity));
}

static struct ts_error *add_file(struct ts_file_list *list, const char *path, bool was_found)
{
	ts_cleanup(ts_local_file_close) struct ts_local_file file = { 0 };
	ts_cleanup(ts_elf_identity_deinit) struct ts_elf_identity elf = { 0 };
	ts_cleanup_error struct ts_error *err = ts_local_file_open(path, &file);
	if (!err && !(err = ts_binary_check_format(&file, 0)) &&
	    !(err = ts_elf_identity_init(&elf, file.fd, path)))
		return add_elf(list, &file, &elf, was_found);
	if (!was_found || (err->code != TS_ERROR_NOT_ELF && err->code != TS_ERROR_NOT_FOUND))
		return append_failure(list, path, ts_steal(err));
	list->skipped++;
	return NULL;
}

static struct ts_error *add_entry(struct ts_file_list *list, const FTSENT *entry)
{
	struct stat target;
	if (entry->fts_info == FTS_F ||
	    (entry->fts_info == FTS_SL && (stat(entry->fts_path, &target) == 0 || errno != ELOOP)))
		return add_file(list, entry->fts_path, true);
	if (entry->fts_errno && entry->fts_errno != ENOENT)
		return append_failure(list, entry->fts_path,
				      ts_error_format(TS_ERROR_NOT_FOUND, "cannot read %s: %s",
						      entry->fts_path, strerror(entry->fts_errno)));
	list->skipped += entry->fts_info != FTS_D && entry->fts_info != FTS_DP;
	return NULL;
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Links to folders are not followed: they may lead in circles, or to the whole system. */
static struct ts_error *add_folder(struct ts_file_list *list, char *folder)
{
	size_t count = list->items.size;
	list->has_folder = true;
	ts_cleanup(fts_closep) FTS *walk =
		fts_open((char *[]){ folder, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			 compare_names);
	for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
		struct ts_error *err = add_entry(list, entry);
		if (err)
			return err;
	}
	if (!walk || errno)
		return ts_error_errno(errno, "cannot read the folder %s", folder);
	if (list->items.size > count)
		return NULL;
	return append_failure(list, folder,
			      ts_error_format(TS_ERROR_NOT_ELF,
					      "no binary was uploaded from %s; give a folder that "
					      "holds linked ELF files",
					      folder));
}

struct ts_error *ts_file_list_add(struct ts_file_list *list, char *path)
{
	if (ts_names_stored_binary(path, NULL)) {
		struct ts_error *err = append(
			list, path, (struct ts_upload_item){ .next_in_group = TS_NOT_FOUND });
		return err ? err : join_group(list, ts_text_of(path));
	}
	struct stat status;
	return stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? add_folder(list, path)
								   : add_file(list, path, false);
}
