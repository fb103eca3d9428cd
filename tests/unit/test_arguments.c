#include "client/arguments.h"
#include "tests/unit/unit.h"

TS_TEST(every_place_for_a_table_can_be_used)
{
	static const struct ts_flag none[] = { { 0 } };
	static const struct ts_flag last[] = { { .name = "size", .value = "N", .help = "how much" },
					       { 0 } };
	ts_flag_tables tables;
	for (size_t i = 0; i < TS_MAX_FLAG_TABLES; i++)
		tables[i] = i + 1 < TS_MAX_FLAG_TABLES ? none : last;

	char name[] = "command", word[] = "--size=7";
	char *argv[] = { name, word, NULL };
	ts_cleanup(ts_arguments_deinit) struct ts_arguments arguments = { 0 };
	ck_assert_ptr_null(ts_arguments_parse(&arguments, 2, argv, tables));
	ck_assert(ts_arguments_is(&arguments, "size", "7"));
	ck_assert(ts_flags_await_value(tables, "--size"));
	ck_assert(!ts_flags_await_value(tables, "--other"));

	ts_cleanup(ts_buffer_deinit) struct ts_buffer help = { 0 };
	ts_flags_append_help(tables, &help);
	ts_assert_text(ts_buffer_view(&help), "      --size N                  how much\n");
}
