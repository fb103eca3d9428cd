#include "daemon/machine.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "common/cleanup.h"
#include "common/processors.h"
#include "common/text.h"

TS_DEFINE_CLEANUP(FILE *, fclose)

static void lower(uint64_t *value, uint64_t limit)
{
	if (limit < *value)
		*value = limit;
}

/* A word of a control file, counted from 0. No limit reads "max" or "-1", which give UINT64_MAX. */
static uint64_t read_number(const char *folder, const char *name, unsigned word)
{
	char path[PATH_MAX], words[2][32];
	if (snprintf(path, sizeof(path), "%s/%s", folder, name) >= PATH_MAX)
		return UINT64_MAX;
	ts_cleanup(fclosep) FILE *file = fopen(path, "re");
	uint64_t number;
	if (file && fscanf(file, "%31s %31s", words[0], words[1]) > (int)word &&
	    ts_parse_decimal(ts_text_of(words[word]), &number))
		return number;
	return UINT64_MAX;
}

static void apply_cpu_quota(struct ts_machine *machine, uint64_t quota, uint64_t period)
{
	if (quota && quota != UINT64_MAX && period && period != UINT64_MAX)
		lower(&machine->processors, ((quota - 1) / period) + 1);
}

/* A folder has the files of either version, or none. */
static void apply_cgroup(struct ts_machine *machine, const char *folder)
{
	lower(&machine->memory, read_number(folder, "memory.max", 0));
	lower(&machine->memory, read_number(folder, "memory.high", 0));
	lower(&machine->memory, read_number(folder, "memory.limit_in_bytes", 0));
	apply_cpu_quota(machine, read_number(folder, "cpu.max", 0),
			read_number(folder, "cpu.max", 1));
	apply_cpu_quota(machine, read_number(folder, "cpu.cfs_quota_us", 0),
			read_number(folder, "cpu.cfs_period_us", 0));
}

void ts_machine_apply_cgroups(struct ts_machine *machine, const char *membership, const char *root)
{
	ts_cleanup(fclosep) FILE *file = fopen(membership, "re");
	/* Each line reads NUMBER:CONTROLLERS:PATH, with no controllers for version 2. */
	for (char line[PATH_MAX], folder[PATH_MAX]; file && fgets(line, sizeof(line), file);) {
		char *rest = line;
		strsep(&rest, ":");
		const char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");
		if (!path || snprintf(folder, sizeof(folder), "%s/%s%s", root, controllers, path) >=
				     PATH_MAX)
			continue;
		/* A container may be told its path on the host, and have only the top mounted. */
		char *top = folder + strlen(root) + 1 + strlen(controllers);
		for (char *end = top + strlen(top); end; end = strrchr(top, '/')) {
			*end = '\0';
			apply_cgroup(machine, folder);
		}
	}
}

static uint64_t disk_size(const char *state_folder)
{
	char copy[PATH_MAX];
	snprintf(copy, sizeof(copy), "%s", state_folder);
	struct statvfs disk;
	for (char *path = copy; statvfs(path, &disk) < 0; path = dirname(path))
		if (strcmp(path, "/") == 0 || strcmp(path, ".") == 0)
			return UINT64_MAX;
	return disk.f_blocks ? (uint64_t)disk.f_blocks * disk.f_frsize : UINT64_MAX;
}

struct ts_machine ts_machine_measure(const char *state_folder)
{
	struct rlimit files = { RLIM_INFINITY, RLIM_INFINITY };
	getrlimit(RLIMIT_NOFILE, &files);
	struct ts_machine machine = {
		.memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
		.processors = ts_processor_count(CPU_SETSIZE),
		.descriptors = files.rlim_max, /* The daemon raises its soft limit to this. */
		.disk = disk_size(state_folder),
	};
	ts_machine_apply_cgroups(&machine, "/proc/self/cgroup", "/sys/fs/cgroup");
	return machine;
}
