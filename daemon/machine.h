/** @file
 * What the machine, and the container or service that the daemon runs in, let it use. */
#ifndef TS_MACHINE_H
#define TS_MACHINE_H

#include <stdint.h>

/** UINT64_MAX stands for no limit, or none that is known. */
struct ts_machine {
	uint64_t memory, processors, descriptors;
	uint64_t disk; /* The size of the state folder's file system. */
};

/** @p state_folder need not exist yet. */
struct ts_machine ts_machine_measure(const char *state_folder);

/** Lower the memory and the processors to the limits of the cgroups that the file @p membership
 * lists, as /proc/self/cgroup does, and of their ancestors. They are mounted under @p root. */
void ts_machine_apply_cgroups(struct ts_machine *machine, const char *membership, const char *root);

#endif
