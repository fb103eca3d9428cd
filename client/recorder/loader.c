#include "client/recorder/loader.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

#ifdef HAVE__DL_FIND_OBJECT

bool ts_find_object(void *address, struct ts_loaded_object *ret)
{
	struct dl_find_object found;
	if (_dl_find_object(address, &found) != 0)
		return false;
	*ret = (struct ts_loaded_object){ found.dlfo_map_start, found.dlfo_map_end,
					  found.dlfo_link_map->l_addr,
					  found.dlfo_link_map->l_name };
	return true;
}

#else

/* A child would inherit the loader's lock from a thread that it does not have, so fork() waits
 * until no thread is searching. */
static pthread_rwlock_t searching = PTHREAD_RWLOCK_INITIALIZER;
static ts_thread_local bool is_forking;
static atomic_bool is_fork_waiting;

static void before_fork(void)
{
	is_forking = true;
	is_fork_waiting = true;
	pthread_rwlock_wrlock(&searching);
	is_fork_waiting = false;
}

static void after_fork_in_parent(void)
{
	pthread_rwlock_unlock(&searching);
	is_forking = false;
}

static void after_fork_in_child(void)
{
	searching = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
	is_forking = is_fork_waiting = false;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

struct object_search {
	uintptr_t address, page_size;
	struct ts_loaded_object *found;
};

static int take_if_it_holds(struct dl_phdr_info *info, size_t size, void *context)
{
	(void)size;
	struct object_search *search = context;
	uintptr_t start = UINTPTR_MAX, end = 0;
	for (const ElfW(Phdr) *segment = info->dlpi_phdr;
	     segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
		if (segment->p_type != PT_LOAD)
			continue;
		if (!end)
			start = (info->dlpi_addr + segment->p_vaddr) & -search->page_size;
		end = info->dlpi_addr + segment->p_vaddr + segment->p_memsz;
	}
	if (search->address < start || search->address >= end)
		return false;
	*search->found = (struct ts_loaded_object){ (const void *)start, (const void *)end,
						    info->dlpi_addr, info->dlpi_name };
	return true;
}

bool ts_find_object(void *address, struct ts_loaded_object *ret)
{
	TS_STEP_ASIDE();
	/* Searches that overlap would starve a fork. A lock that prefers writers would deadlock
	 * with a program that is called from within its own dl_iterate_phdr(), so this only pauses.
	 */
	if (is_fork_waiting)
		usleep(1000);
	bool is_locked = !is_forking && pthread_rwlock_rdlock(&searching) == 0;
	struct object_search search = { (uintptr_t)address, getpagesize(), ret };
	bool is_found = dl_iterate_phdr(take_if_it_holds, &search);
	if (is_locked)
		pthread_rwlock_unlock(&searching);
	return is_found;
}

#endif
