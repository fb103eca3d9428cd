#include <stdio.h>

#include "client/path.h"
#include "common/file.h"
#include "daemon/defaults.h"
#include "tests/unit/unit.h"

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

static const struct {
	const char *membership;
	struct {
		const char *folder, *name, *contents;
	} files[4];
	uint64_t memory, processors;
} cgroups[] = {
	{ "0::/\n",
	  { { "", "memory.max", "max\n" }, { "", "cpu.max", "max 100000\n" } },
	  64 * GIB,
	  8 },
	{ "0::/\n",
	  { { "", "memory.max", "1073741824\n" }, { "", "cpu.max", "150000 100000\n" } },
	  GIB,
	  2 },
	{ "0::/a.slice/b:c.service\n",
	  { { "a.slice/b:c.service", "memory.max", "4294967296\n" },
	    { "a.slice", "memory.high", "2147483648\n" },
	    { "other.slice", "memory.max", "1\n" } },
	  2 * GIB,
	  8 },
	{ "4:memory:/job\n3:cpu,cpuacct:/job\n0::/\n",
	  { { "memory/job", "memory.limit_in_bytes", "1073741824\n" },
	    { "memory", "memory.limit_in_bytes", "9223372036854771712\n" },
	    { "cpu,cpuacct/job", "cpu.cfs_quota_us", "50000\n" },
	    { "cpu,cpuacct/job", "cpu.cfs_period_us", "100000\n" } },
	  GIB,
	  1 },
	{ "4:memory:/docker/0123\n3:cpu:/docker/0123",
	  { { "memory", "memory.limit_in_bytes", "1073741824\n" },
	    { "cpu", "cpu.cfs_quota_us", "-1\n" },
	    { "cpu", "cpu.cfs_period_us", "100000\n" } },
	  GIB,
	  8 },
	{ "nonsense\n\n0::/\n",
	  { { "", "memory.max", "" }, { "", "cpu.max", "5 0" } },
	  64 * GIB,
	  8 },
};

static void put(const char *folder, const char *name, const char *contents)
{
	ts_assert_ok(ts_make_folders(folder, 0700));
	ts_cleanup_free char *path = ts_path_format("%s/%s", folder, name);
	FILE *file = fopen(path, "we");
	ck_assert(file && fputs(contents, file) >= 0 && fclose(file) == 0);
}

TS_TEST_EACH(the_lowest_limit_of_any_cgroup_counts, cgroups)
{
	ts_cleanup_free char *root = ts_path_format("%s/%td", ts_unit_folder(), row - cgroups);
	ts_cleanup_free char *membership = ts_path_format("%s/membership", root);
	put(root, "membership", row->membership);
	for (size_t i = 0; i < TS_ARRAY_SIZE(row->files) && row->files[i].name; i++) {
		ts_cleanup_free char *folder = ts_path_format("%s/%s", root, row->files[i].folder);
		put(folder, row->files[i].name, row->files[i].contents);
	}
	struct ts_machine machine = { .memory = 64 * GIB, .processors = 8 };
	ts_machine_apply_cgroups(&machine, membership, root);
	ck_assert_uint_eq(machine.memory, row->memory);
	ck_assert_uint_eq(machine.processors, row->processors);
}

static uint64_t fitted(struct ts_settings *settings, uint64_t *member, uint64_t fallback)
{
	*member = fallback;
	ts_default_fit(settings, member);
	return *member;
}

TS_TEST(defaults_only_go_down)
{
	struct ts_settings settings = { .machine = { 3 * GIB, 1, 1024, 20 * GIB } };
	struct ts_resolver_settings *resolver = &settings.resolver;
	struct ts_store_settings *store = &settings.store;
	ck_assert_uint_eq(fitted(&settings, &resolver->memory_limit, GIB), 384 * MIB);
	ck_assert_uint_eq(fitted(&settings, &resolver->index_memory_limit, 32 * GIB), 2 * GIB);
	ck_assert_uint_eq(fitted(&settings, &resolver->max_indexers, 3), 2);
	ck_assert_uint_eq(fitted(&settings, &settings.server.limits[TS_LONG_JOBS], 16), 16);
	ck_assert_uint_eq(fitted(&settings, &store->limits.total_data_limit, 500 * GIB), 15 * GIB);
	store->database = "dbname=symbols";
	ck_assert_uint_eq(fitted(&settings, &store->limits.total_data_limit, 500 * GIB), 500 * GIB);
	settings.machine.disk = UINT64_MAX;
	ck_assert_uint_eq(fitted(&settings, &store->cache_limit, 10 * GIB), 10 * GIB);
}
