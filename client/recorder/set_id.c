#include "client/recorder/set_id.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "client/recorder/claim.h"

static bool join_path(const char *folder, size_t folder_size, const char *name, char *ret)
{
	size_t name_size = strlen(name) + 1;
	if (folder_size + 1 + name_size > PATH_MAX)
		return false;
	char *end = mempcpy(ret, folder, folder_size);
	if (folder_size)
		*end++ = '/';
	memcpy(end, name, name_size);
	struct stat status;
	return stat(ret, &status) == 0 && S_ISREG(status.st_mode) && access(ret, X_OK) == 0;
}

bool ts_find_on_path(const char *name, char ret[PATH_MAX])
{
	const char *folder = strchr(name, '/') ? "" : getenv("PATH");
	for (folder = folder ? folder : "/bin:/usr/bin";; folder++) {
		size_t size = strcspn(folder, ":");
		if (join_path(folder, size, name, ret))
			return true;
		if (!*(folder += size))
			return false;
	}
}

bool ts_is_set_id(const char *path, uid_t uid, gid_t gid)
{
	struct stat status;
	struct statfs mount;
	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return false;
	bool grants = ((status.st_mode & S_ISUID) && status.st_uid != uid) ||
		      ((status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP) &&
		       status.st_gid != gid) ||
		      (uid && getxattr(path, "security.capability", NULL, 0) > 0);
	return grants && access(path, X_OK) == 0 && statfs(path, &mount) == 0 &&
	       !(mount.f_flags & ST_NOSUID);
}

void ts_note_set_id(struct ts_recording_header *shared, const char *name)
{
	size_t size = strnlen(name, PATH_MAX);
	struct ts_set_id_block *block =
		ts_claim_block(shared, TS_BLOCK_SET_ID, sizeof(*block) + size + 1);
	if (block)
		memcpy(block->path, name, size);
}
