#include "daemon/report/crashes/plain_name.h"
#include "tests/unit/unit.h"

TS_TEST(what_differs_between_builds_is_left_out)
{
	static const char *const names[][2] = {
		{ "parse", "parse" },
		{ "parse.isra.0", "parse" },
		{ "parse.part.0.cold", "parse" },
		{ "parse.llvm.1234567", "parse" },
		{ "memcpy@@GLIBC_2.14", "memcpy" },
		{ "ns::parse(char const*) (.constprop.0)", "ns::parse" },
		{ "ns::parse(int) [clone .cold]", "ns::parse" },
		{ "ns::(anonymous namespace)::S::get(int*) const &&", "ns::S::get" },
		{ "(anonymous namespace)::get()", "get" },
		{ "ns::name[abi:cxx11](int)", "ns::name" },
		{ "unsigned long ns::sum<std::vector<int, std::allocator<int> > >(int)",
		  "ns::sum" },
		{ "std::pair<int, char>* const& ns::Box<int>::at<3>(void (*)(int))",
		  "ns::Box::at" },
		{ "decltype (a->b) ns::first<int>(int)", "ns::first" },
		{ "sum<int>", "sum" },
		{ "ns::Box<int>::~Box()", "ns::Box::~Box" },
		{ "int ns::f<int>(int*)::'lambda'(int)::operator()(int) const",
		  "ns::f::operator()" },
		{ "ns::f(int*)::{lambda(int)#2}::operator()(int) const", "ns::f::operator()" },
		{ "ns::S::f() const::$_12::operator()() const", "ns::S::f::operator()" },
		{ "ns::operator<<(ns::Out&, int)", "ns::operator<<" },
		{ "ns::Out& ns::operator<< <int>(ns::Out&, int)", "ns::operator<<" },
		{ "bool ns::operator<<int>(int, int)", "ns::operator<" },
		{ "ns::Ptr<int>::operator->() const", "ns::Ptr::operator->" },
		{ "ns::Map::operator[](int)", "ns::Map::operator[]" },
		{ "ns::Ptr::operator bool() const", "ns::Ptr::operator bool" },
		{ "operator new[](unsigned long)", "operator new[]" },
		{ "app::parse::h0123456789abcdef", "app::parse" },
		{ "app::parse::{{closure}}::h0123456789abcdef", "app::parse" },
		{ "app::parse::<u8>::{closure#0}", "app::parse" },
		{ "<app::Reader<T> as core::iter::Iterator>::next", "app::Reader::next" },
		{ "<app::Reader>::new", "app::Reader::new" },
		{ "example.org/a-b/store.(*Table[...]).Get", "example.org/a-b/store.Table.Get" },
		{ "main.run.func1", "main.run.func1" },
		{ "pure @safe int app.parse(immutable(char)[])", "app.parse" },
		{ "[unknown]", "[unknown]" },
		{ "((((", "((((" },
	};
	for (size_t i = 0; i < TS_ARRAY_SIZE(names); i++) {
		ts_cleanup(ts_buffer_deinit) struct ts_buffer out = { 0 };
		ts_plain_name(&out, ts_text_of(names[i][0]));
		ck_assert_str_eq(ts_buffer_c_string(&out), names[i][1]);
	}
}

TS_TEST(any_text_gives_a_name_that_is_no_longer)
{
	static const char *const pieces[] = { "<", ">",	 "(", ")", "(*", "::",	     " ", " as ",
					      "'", "->", "a", ".", "@",	 "operator", "{", "$_1" };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer name = { 0 }, out = { 0 };
	for (int run = 0; run < 20000; run++) {
		name.size = 0;
		for (uint64_t count = 1 + ts_random_below(12); count; count--)
			ts_buffer_string(&name, pieces[ts_random_below(TS_ARRAY_SIZE(pieces))]);
		ts_plain_name(&out, ts_buffer_view(&name));
		if (!out.size || out.size > name.size)
			ck_abort_msg("%s", ts_buffer_c_string(&name));
	}
}
