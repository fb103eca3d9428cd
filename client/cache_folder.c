/* Where the client keeps its files, in a home folder that other users and machines may have used.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "client/path.h"
#include "common/digest.h"
#include "common/file.h"

#define LOCAL_SUFFIX "-local"

enum {
	MACHINE_DIGITS = 12,
	MACHINE_ID_SIZE = 32,
};

static const char *account_home(void)
{
	const struct passwd *user = getpwuid(geteuid());
	return user ? user->pw_dir : NULL;
}

static bool is_own(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && status.st_uid == geteuid();
}

/* Whether @p path, or the folder in which it would be created, is another user's and closed to this
 * one. Root could write there, but would leave files that the owner cannot use. */
static bool is_foreign(const char *path)
{
	ts_cleanup_free char *nearest = strdup(path);
	struct stat status;
	while (nearest && stat(nearest, &status) < 0) {
		char *slash = strrchr(nearest, '/');
		if (!slash || slash == nearest)
			return false;
		*slash = '\0';
	}
	return nearest && S_ISDIR(status.st_mode) && status.st_uid != geteuid() &&
	       (geteuid() == 0 || faccessat(AT_FDCWD, nearest, W_OK | X_OK, AT_EACCESS) < 0);
}

/* A folder that is in use stays in use, so that no upload goes out of sight when the owner of
 * another one changes. */
static char *choose_folder(const char *base)
{
	unsigned user = geteuid();
	ts_cleanup_free char *usual = ts_path_format("%s/tracesym", base);
	ts_cleanup_free char *inside = ts_path_format("%s/tracesym-uid%u", base, user);
	ts_cleanup_free char *beside = ts_path_format("%s-tracesym-uid%u", base, user);
	if (!usual || !inside || !beside)
		return NULL;
	if (is_own(beside))
		return ts_steal(beside);
	if (is_own(inside))
		return ts_steal(inside);
	if (is_own(usual))
		return ts_steal(usual);
	if (!is_foreign(base))
		return access(usual, F_OK) == 0 ? ts_steal(inside) : ts_steal(usual);
	if (!is_foreign(beside))
		return ts_steal(beside);
	const char *home = account_home();
	return home && is_own(home) ? ts_path_format("%s/.cache/tracesym", home) : ts_steal(inside);
}

struct ts_error *ts_cache_folder(char **ret)
{
	const char *cache = ts_path_from_environment("XDG_CACHE_HOME");
	const char *home = ts_path_from_environment("HOME");
	if (!cache && !home && !(home = account_home()))
		return ts_error_format(TS_ERROR_UNAVAILABLE,
				       "this user has no home folder to keep a cache in; set "
				       "XDG_CACHE_HOME to an absolute path");
	ts_cleanup_free char *base = cache ? strdup(cache) : ts_path_format("%s/.cache", home);
	*ret = base ? choose_folder(base) : NULL;
	return *ret ? NULL : &ts_enomem;
}

int ts_open_cache_file(const char *name)
{
	ts_cleanup_free char *folder = NULL;
	ts_cleanup_error struct ts_error *err = ts_cache_folder(&folder);
	if (err || (err = ts_make_folders(folder, 0700)))
		return -1;
	ts_cleanup_free char *path = ts_path_format("%s/%s", folder, name);
	return path ? open(path, O_RDWR | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0600) : -1;
}

/* The host name is no use: laptops and containers change theirs. The id is confidential, so it is
 * hashed. Machines without one count as the same. */
static struct ts_digest hash_machine_id(void)
{
	char id[MACHINE_ID_SIZE + 1] = { 0 };
	ts_cleanup_close int fd = open("/etc/machine-id", O_RDONLY | O_CLOEXEC);
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	ts_hasher_field(&hasher, PACKAGE_NAME);
	if (fd >= 0 && read(fd, id, MACHINE_ID_SIZE) > 0)
		ts_hasher_field(&hasher, id);
	return ts_hasher_finish(&hasher);
}

/* FUSE and 9P are left out: they mostly carry the folders of a container's own host. */
static bool is_on_network(const char *path)
{
	static const uint32_t types[] = {
		NFS_SUPER_MAGIC, SMB_SUPER_MAGIC,   AFS_SUPER_MAGIC,
		AFS_FS_MAGIC,	 OCFS2_SUPER_MAGIC, 0xff534d42, /* CIFS */
		0xfe534d42,					/* SMB2 */
		0x00c36400,					/* Ceph */
		0x0bd00bd0,					/* Lustre */
		0x47504653,					/* GPFS */
		0x19830326,					/* BeeGFS */
		0x01161970,					/* GFS2 */
	};
	struct statfs system;
	if (statfs(path, &system) < 0)
		return false;
	for (size_t i = 0; i < TS_ARRAY_SIZE(types); i++)
		if ((uint32_t)system.f_type == types[i])
			return true;
	return false;
}

/* The link `machine` names the first machine that used the folder, and says whether the disk was
 * its own. All who have the folder on a disk of their own are one machine whatever their ids, such
 * as a host and its containers. */
static bool claim(const char *folder, const char *link, const char *machine)
{
	char owner[MACHINE_DIGITS + sizeof(LOCAL_SUFFIX)] = { 0 };
	if (readlink(link, owner, sizeof(owner) - 1) < 0) {
		ts_cleanup_error struct ts_error *err = ts_make_folders(folder, 0700);
		snprintf(owner, sizeof(owner), "%.*s%s", MACHINE_DIGITS, machine,
			 is_on_network(folder) ? "" : LOCAL_SUFFIX);
		if (err || symlink(owner, link) == 0 || errno != EEXIST)
			return true;
		memset(owner, 0, sizeof(owner));
		if (readlink(link, owner, sizeof(owner) - 1) < 0)
			return true;
	}
	return strncmp(owner, machine, MACHINE_DIGITS) == 0 ||
	       (strcmp(owner + MACHINE_DIGITS, LOCAL_SUFFIX) == 0 && !is_on_network(folder));
}

struct ts_error *ts_machine_folder(char **ret)
{
	ts_cleanup_free char *folder = NULL;
	struct ts_error *err = ts_cache_folder(&folder);
	if (err)
		return err;
	ts_cleanup_free char *link = ts_path_format("%s/machine", folder);
	if (!link)
		return &ts_enomem;
	struct ts_digest digest = hash_machine_id();
	const char *machine = ts_digest_hex(&digest);
	*ret = claim(folder, link, machine)
		       ? ts_steal(folder)
		       : ts_path_format("%s/machines/%.*s", folder, MACHINE_DIGITS, machine);
	return *ret ? NULL : &ts_enomem;
}
