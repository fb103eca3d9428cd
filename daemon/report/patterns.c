#include "daemon/report/patterns.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "common/vector.h"

enum {
	MAX_PATTERNS = 1000,
	MATCH_LIMIT = 1000000,
	HEAP_LIMIT_KIB = 32 << 10
};

struct pattern {
	pcre2_code *code;
	const char *option, *source;
};
TS_DEFINE_VECTOR(pattern_vector, struct pattern)

struct ts_patterns {
	struct pattern_vector all;
	pcre2_match_context *limits;
	pcre2_match_data *match;
};

static struct ts_patterns *patterns_create(void)
{
	ts_cleanup(ts_patterns_destroyp) struct ts_patterns *patterns =
		calloc(1, sizeof(*patterns));
	if (!patterns || !(patterns->limits = pcre2_match_context_create(NULL)) ||
	    !(patterns->match = pcre2_match_data_create(1, NULL)))
		return NULL;
	pcre2_set_match_limit(patterns->limits, MATCH_LIMIT);
	pcre2_set_depth_limit(patterns->limits, MATCH_LIMIT);
	pcre2_set_heap_limit(patterns->limits, HEAP_LIMIT_KIB);
	return ts_steal(patterns);
}

void ts_patterns_destroy(struct ts_patterns *patterns)
{
	if (!patterns)
		return;
	ts_vector_for_each (pattern, &patterns->all)
		pcre2_code_free(pattern->code);
	pattern_vector_deinit(&patterns->all);
	pcre2_match_context_free(patterns->limits);
	pcre2_match_data_free(patterns->match);
	free(patterns);
}

/* To Python, `x{,3}` repeats. To PCRE2 before 10.43 it is plain text, which would mismatch. */
static const char *find_open_repeat(const char *pattern)
{
	for (const char *c = pattern; *c; c++) {
		if (c[0] == '\\' && c[1])
			c++;
		else if (c[0] == '{' && c[1] == ',' && c[2 + strspn(c + 2, "0123456789")] == '}')
			return c;
	}
	return NULL;
}

static struct ts_error *bad_pattern(const struct pattern *pattern, size_t offset, const char *why)
{
	return ts_error_format(TS_ERROR_BAD_PATTERN,
			       "%s '%.200s' is not a valid pattern at character %zu: %s; write \\ "
			       "before a character that is meant literally",
			       pattern->option, pattern->source, offset, why);
}

struct ts_error *ts_patterns_add(struct ts_patterns **patterns, const char *option,
				 const char *source)
{
	if ((!*patterns && !(*patterns = patterns_create())) ||
	    !pattern_vector_reserve(&(*patterns)->all, 1))
		return &ts_enomem;
	struct pattern_vector *all = &(*patterns)->all;
	if (all->size == MAX_PATTERNS)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "%s is given more than %d times; join patterns with |",
				       option, MAX_PATTERNS);
	struct pattern pattern = { NULL, option, source };
	const char *repeat = find_open_repeat(source);
	if (repeat)
		return bad_pattern(&pattern, repeat - source, "{,N} must be written {0,N}");

	const uint32_t flags = PCRE2_ANCHORED | PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF |
			       PCRE2_NEVER_BACKSLASH_C;
	int code;
	size_t offset;
	pattern.code = pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED, flags, &code,
				     &offset, NULL);
	if (!pattern.code) {
		PCRE2_UCHAR why[160];
		pcre2_get_error_message(code, why, sizeof(why));
		return bad_pattern(&pattern, offset, (const char *)why);
	}
	all->data[all->size++] = pattern;
	return NULL;
}

struct ts_error *ts_patterns_match(struct ts_patterns *patterns, struct ts_text text, bool *ret)
{
	*ret = false;
	for (size_t i = 0; patterns && i < patterns->all.size && !*ret; i++) {
		const struct pattern *pattern = &patterns->all.data[i];
		int status = pcre2_match(pattern->code, (PCRE2_SPTR)(text.size ? text.data : ""),
					 text.size, 0, 0, patterns->match, patterns->limits);
		if (status < 0 && status != PCRE2_ERROR_NOMATCH)
			return ts_error_format(
				TS_ERROR_BAD_PATTERN,
				"%s '%.200s' takes too many steps on '%.*s'; avoid a "
				"repeat inside a repeat",
				pattern->option, pattern->source, TS_TEXT_EXCERPT(text));
		/* PCRE2 anchors anew after bytes that are not UTF-8. */
		*ret = status >= 0 && pcre2_get_startchar(patterns->match) == 0;
	}
	return NULL;
}
