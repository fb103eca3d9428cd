#include "daemon/indexer/demangle.h"
#include "tests/unit/unit.h"

#define ts_cleanup_buffer ts_cleanup(ts_buffer_deinit)

/* As llvm-cxxfilt-19 prints them, but for the tails after `@`, on which it gives up. */
static const struct {
	const char *mangled, *readable;
} spellings[] = {
	{ "_ZN5store3putEPKcx", "store::put(char const*, long long)" },
	{ "_Z1fv@plt", "f()@plt" },
	{ "_Z1fv@@V1", "f()@@V1" },
	{ "_RNvNtCs1234_5probe5gears5outer", "probe::gears::outer" },
	{ "_RNvCs1234_5probe5outer.llvm.7", "probe::outer (.llvm.7)" },
#ifdef HAVE_LLVM_DEMANGLER
	{ "_Z1f1AIS_IiEE", "f(A<A<int>>)" },
	{ "_Z1fv.cold", "f() (.cold)" },
	{ "_ZZ4hostiENKUliE_clEi", "host(int)::'lambda'(int)::operator()(int) const" },
#endif
	{ "f", NULL },
	{ "_Z", NULL },
	{ "_Z9short", NULL },
	{ "_Reset", NULL },
};

TS_TEST_EACH(names_are_spelled_as_llvm_spells_them, spellings)
{
	ts_cleanup_buffer struct ts_buffer out = { 0 };
	ck_assert_int_eq(ts_demangle(ts_text_of(row->mangled), &out), row->readable != NULL);
	if (row->readable)
		ts_assert_text(ts_buffer_view(&out), row->readable);
}

/* Each parameter is a pair of the one before. */
static void make_doubling_name(size_t steps, struct ts_buffer *name)
{
	const char *digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	name->size = 0;
	ts_buffer_string(name, "_Z1f1AIiiE");
	for (size_t i = 0; i < steps; i++)
		ts_buffer_format(name, "S_IS%c_S%c_E", digits[i], digits[i]);
}

TS_TEST(a_name_that_would_fill_the_memory_stays_mangled)
{
	ts_cleanup_buffer struct ts_buffer name = { 0 }, out = { 0 };
	make_doubling_name(35, &name);
	ck_assert(!ts_demangle(ts_buffer_view(&name), &out));
	make_doubling_name(8, &name);
	ck_assert(ts_demangle(ts_buffer_view(&name), &out));
	ck_assert_uint_gt(out.size, 4096);
}

#ifdef HAVE_LLVM_DEMANGLER
TS_TEST(deep_nesting_does_not_overflow_the_stack)
{
	const size_t depth = 200000;
	ts_cleanup_buffer struct ts_buffer name = { 0 }, out = { 0 }, expected = { 0 };
	ts_buffer_string(&name, "_Z1f");
	ts_buffer_repeat(&name, 'P', depth);
	ts_buffer_char(&name, 'i');
	ts_buffer_string(&expected, "f(int");
	ts_buffer_repeat(&expected, '*', depth);
	ts_buffer_char(&expected, ')');
	ck_assert(ts_demangle(ts_buffer_view(&name), &out));
	ck_assert(ts_text_equal(ts_buffer_view(&out), ts_buffer_view(&expected)));

	ts_buffer_repeat(&name, 'i', TS_MAX_MANGLED_SIZE);
	ck_assert(!ts_demangle(ts_buffer_view(&name), &out));
}

/* Each parameter expands an empty pack with eight of the one before, which prints nothing. */
TS_TEST(a_name_that_would_take_years_stays_mangled)
{
	ts_cleanup_buffer struct ts_buffer name = { 0 }, out = { 0 };
	ts_buffer_string(&name, "_Z1fIJEEv1ADpT_");
	const char *digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	for (size_t i = 2; i < 34; i += 2) {
		ts_buffer_string(&name, "DpS0_IS1_");
		for (size_t copy = 0; copy < 8; copy++)
			ts_buffer_format(&name, "S%c_", digits[i]);
		ts_buffer_char(&name, 'E');
	}
	ck_assert(!ts_demangle(ts_buffer_view(&name), &out));
}
#endif
