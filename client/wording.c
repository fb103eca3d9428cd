#include "client/wording.h"

#include "client/console.h"
#include "common/scan.h"

static const struct ts_flag *const *flags;

/* What the client has a way of its own for. */
static const struct {
	struct ts_text api, client;
} phrases[] = {
	{ TS_TEXT_INIT("send it with the trace"), TS_TEXT_INIT("give it with -e FILE") },
	{ TS_TEXT_INIT("delete files"), TS_TEXT_INIT("free room with `tracesymc delete`") },
	{ TS_TEXT_INIT("POST it to /v1/traces"),
	  TS_TEXT_INIT("give its file, or an id from `tracesymc list --traces`") },
	{ TS_TEXT_INIT("order_module (--order-module)"), TS_TEXT_INIT("--order-module") },
};

void ts_wording_use_flags(const ts_flag_tables tables)
{
	flags = tables;
}

static int is_in_option(int c)
{
	return islower(c) || c == '_';
}

static const struct ts_flag *flag_of(struct ts_text option)
{
	for (size_t table = 0; flags && table < TS_MAX_FLAG_TABLES; table++)
		for (const struct ts_flag *flag = flags[table]; flag && flag->name; flag++) {
			size_t i = 0;
			while (i < option.size &&
			       flag->name[i] == (option.data[i] == '_' ? '-' : option.data[i]))
				i++;
			if (i == option.size && !flag->name[i])
				return flag;
		}
	return NULL;
}

static bool take_phrase(struct ts_buffer *out, struct ts_text *rest)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(phrases); i++)
		if (ts_scan(rest, phrases[i].api)) {
			ts_buffer_text(out, phrases[i].client);
			return true;
		}
	return false;
}

static bool take_size(struct ts_buffer *out, struct ts_text *rest)
{
	struct ts_text after = *rest;
	uint64_t size;
	if (!ts_parse_decimal(ts_scan_all(&after, isdigit), &size) || size < 1024 ||
	    !ts_scan(&after, TS_TEXT(" bytes")))
		return false;
	ts_append_size(out, size);
	*rest = after;
	return true;
}

/* "name=value" or "a_name". A word without either mark may be plain English. */
static bool take_option(struct ts_buffer *out, struct ts_text *rest)
{
	struct ts_text after = *rest, name = ts_scan_all(&after, is_in_option);
	const struct ts_flag *flag = flag_of(name);
	bool has_value = ts_scan(&after, TS_TEXT("="));
	if (!flag || !(has_value || ts_text_find(name, TS_TEXT("_"))) ||
	    (has_value && !flag->value && !ts_scan(&after, TS_TEXT("true"))) ||
	    (!has_value && after.size && !strchr(" ,;", after.data[0])))
		return false;
	ts_buffer_format(out, "--%s%s", flag->name, has_value && flag->value ? " " : "");
	*rest = after;
	return true;
}

static bool begins_with_api_term(struct ts_text text)
{
	return ts_text_starts_with(text, TS_TEXT("/v1/")) ||
	       ts_text_starts_with(text, TS_TEXT("the header ")) ||
	       (ts_scan_all(&text, is_in_option).size && ts_scan(&text, TS_TEXT("=")));
}

/* Says whether it needs no term of the API. */
static bool append_words(struct ts_buffer *out, struct ts_text rest, bool has_options)
{
	bool is_usable = true;
	for (bool follows_flag = false; rest.size;) {
		if (!take_phrase(out, &rest) && !take_size(out, &rest) &&
		    !(has_options && take_option(out, &rest)))
			is_usable &= follows_flag || !begins_with_api_term(rest);
		follows_flag = ts_text_starts_with(rest, TS_TEXT("-"));
		const char *start = rest.data;
		ts_scan_field(&rest, ' ');
		ts_buffer_text(out, ts_text_between(start, rest.data));
	}
	return is_usable;
}

/* Take a remedy, up to ", ", " or " or ", or ", and give that in @p joint_ret. */
static struct ts_text take_remedy(struct ts_text *rest, struct ts_text *joint_ret)
{
	const char *start = rest->data;
	for (;; *rest = ts_text_skip(*rest, 1)) {
		const char *end = rest->data;
		if (!rest->size || ts_scan(rest, TS_TEXT(", or ")) ||
		    ts_scan(rest, TS_TEXT(", ")) || ts_scan(rest, TS_TEXT(" or "))) {
			*joint_ret = ts_text_between(end, rest->data);
			return ts_text_between(start, end);
		}
	}
}

void ts_append_reworded(struct ts_buffer *out, struct ts_text message, bool is_about_options)
{
	struct ts_text joint = TS_TEXT("; ");
	const char *end = ts_text_find_last(message, joint);
	struct ts_text cause = end ? ts_text_between(message.data, end) : message;
	struct ts_text rest = ts_text_skip(message, cause.size + (end ? joint.size : 0));
	append_words(out, cause, is_about_options);
	const size_t cause_end = out->size;
	while (rest.size) {
		size_t start = out->size;
		ts_buffer_text(out, start == cause_end ? TS_TEXT("; ") : joint);
		if (!append_words(out, take_remedy(&rest, &joint), true))
			out->size = start;
	}
}
