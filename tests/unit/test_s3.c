#include <limits.h>

#include "daemon/s3/address.h"
#include "daemon/s3/signature.h"
#include "daemon/s3/xml.h"
#include "daemon/store/replica/format1_names.h"
#include "tests/unit/unit.h"

static void check_url(const char *location, const char *endpoint, const char *region,
		      const char *name, const char *expected)
{
	struct ts_s3_address address;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer url = { 0 };
	ck_assert_ptr_null(ts_s3_address_parse(location, endpoint, region, &address));
	ts_s3_address_url(&address, name, &url);
	ck_assert_str_eq(ts_buffer_c_string(&url), expected);
}

TS_TEST(amazon_has_the_bucket_in_the_host_where_it_can)
{
	check_url("s3://sym/a/b/", NULL, NULL, "x", "https://sym.s3.us-east-1.amazonaws.com/a/b/x");
	check_url("s3://sym", NULL, "eu-west-1", NULL, "https://sym.s3.eu-west-1.amazonaws.com/");
	check_url("s3://a.b.c/", NULL, "eu-west-1", "x",
		  "https://s3.eu-west-1.amazonaws.com/a.b.c/x");
	check_url("s3://sym", NULL, "cn-north-1", "x",
		  "https://sym.s3.cn-north-1.amazonaws.com.cn/x");
}

TS_TEST(an_endpoint_has_it_in_the_path_unless_it_names_it)
{
	check_url("s3://sym/a b", "http://[::1]:9/", NULL, "k:+",
		  "http://[::1]:9/sym/a%20b/k%3A%2B");
	check_url("s3://sym/a", "http://symbols.test", NULL, NULL, "http://symbols.test/sym");
	check_url("s3://sym/a", "https://sym.s3.test", NULL, "x", "https://sym.s3.test/a/x");
}

TS_TEST(unusable_addresses_are_refused)
{
	static const char *const cases[][3] = {
		{ "" },
		{ "s3://" },
		{ "s3://ab" },
		{ "s3://key:secret@sym" },
		{ "gs://sym" },
		{ "s3://sym//a" },
		{ "s3://sym/a/../b" },
		{ "s3://sym/a\n" },
		{ "s3://sym", "store.test" },
		{ "s3://sym", "http://" },
		{ "s3://sym", "http://key:secret@store.test" },
		{ "s3://sym", NULL, "x.test/" },
	};
	for (size_t i = 0; i < TS_ARRAY_SIZE(cases); i++) {
		struct ts_s3_address address;
		ts_cleanup_error struct ts_error *err =
			ts_s3_address_parse(cases[i][0], cases[i][1], cases[i][2], &address);
		ck_assert_msg(err && err->code == TS_ERROR_BAD_OPTION, "case %zu", i);
		ck_assert_ptr_null(strstr(err->message, "secret"));
	}
}

static void check_signature(const char *url, const char *expected)
{
	static const struct ts_s3_credentials credentials = {
		.access_key = "AKIAIOSFODNN7EXAMPLE",
		.secret_key = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"
	};
	struct ts_digest empty = ts_digest_of(TS_TEXT(""));
	struct ts_s3_signed request = { "GET", url, ts_digest_hex(&empty), "us-east-1",
					1369353600 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer headers = { 0 };
	ts_s3_sign(&request, &credentials, &headers);
	ck_assert_str_eq(strstr(ts_buffer_c_string(&headers), "Signature=") + strlen("Signature="),
			 expected);
}

/* "GET Bucket Lifecycle" and "Get Bucket (List Objects)" in the S3 API Reference. */
TS_TEST(signatures_are_those_of_amazons_examples)
{
	check_signature("https://examplebucket.s3.amazonaws.com/?lifecycle=",
			"fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543\n");
	check_signature("https://examplebucket.s3.amazonaws.com:443/?max-keys=2&prefix=J",
			"34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7\n");
}

TS_TEST(xml_becomes_a_tree)
{
	ts_cleanup_json json_t *tree = ts_xml_parse(
		TS_TEXT(" \r\n<?xml version=\"1.0\"?>\r\n<R xmlns=\"x\">\n\t<A>1&amp;&#x32;</A><E/>"
			"<B><C>2</C></B> <B><C><![CDATA[<]]></C></B></R>\n"));
	ts_cleanup_json json_t *expected = json_pack("{s{sssss[{ss}{ss}]}}", "R", "A", "1&2", "E",
						     "", "B", "C", "2", "C", "<");
	ck_assert(json_equal(tree, expected));
}

TS_TEST(bad_xml_is_refused)
{
	static const char *const cases[] = {
		"", "<R><A>1</A>", "<!DOCTYPE R [<!ENTITY e \"x\">]><R>&e;</R>",
		"<R><A>1</A><A><B/></A></R>",
		"<a><a><a><a><a><a><a><a><a></a></a></a></a></a></a></a></a></a>"
	};
	for (size_t i = 0; i < TS_ARRAY_SIZE(cases); i++)
		ck_assert_msg(!ts_xml_parse(ts_text_of(cases[i])), "case %zu", i);
}

#define DIGEST "sha256-2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881"

TS_TEST(the_names_of_format_1_are_read)
{
	struct ts_old_name record = ts_old_name_parse(
		"files/" DIGEST ".record.user:a=2Eb/c.trace.-.0000000000000017.data.42.0123");
	ck_assert_int_eq(record.kind, TS_OLD_RECORD);
	ck_assert_str_eq(record.digest.text, DIGEST);
	ck_assert_str_eq(record.space, "user:a.bc");
	ck_assert_str_eq(record.type, "trace");
	ck_assert_str_eq(record.tag, "0123");
	ck_assert(record.time == 17 && record.keep && record.size == 42);

	struct ts_old_name pointer =
		ts_old_name_parse("keys/build-id:ab/cd." DIGEST ".shared.0000000000000018");
	ck_assert_int_eq(pointer.kind, TS_OLD_POINTER);
	ck_assert_str_eq(pointer.key, "build-id:abcd");
	ck_assert_str_eq(pointer.space, "shared");
	ck_assert_uint_eq(pointer.time, 18);
	ck_assert_int_eq(ts_old_name_parse("spaces/shared.trace." DIGEST ".-.1.cache.1").kind,
			 TS_OLD_ENTRY);
}

TS_TEST(a_name_cannot_smuggle_a_path)
{
	static const char *const cases[] = { "spaces/shared.trace.=2E=2E=2Fx.-.1.data.1",
					     "spaces/shared.trace.sha256-=2F.-.1.data.1",
					     "spaces/shared=4", ("files/" DIGEST ".copy.1.more"),
					     ("files/" DIGEST ".copy") };
	for (size_t i = 0; i < TS_ARRAY_SIZE(cases); i++)
		ck_assert_msg(ts_old_name_parse(cases[i]).kind == TS_OLD_FOREIGN, "case %zu", i);
}
