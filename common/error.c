#include "common/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
	const char *name;
	int status;
} codes[] = {
#define X(name, code, status) { code, status },
	TS_ERROR_CODES(X)
#undef X
};

struct ts_error ts_enomem = { TS_ERROR_NO_MEMORY, "out of memory", 0, -1 };

ts_printf(2, 0) static struct ts_error *create(enum ts_error_code code, const char *format,
					       va_list arguments)
{
	struct ts_error *err = malloc(sizeof(*err));
	if (!err)
		return &ts_enomem;
	*err = (struct ts_error){ .code = code, .offset = -1 };
	if (vasprintf(&err->message, format, arguments) < 0) {
		free(err);
		return &ts_enomem;
	}
	return err;
}

#define CREATE(code, format)                                                                       \
	({                                                                                         \
		va_list arguments;                                                                 \
		va_start(arguments, format);                                                       \
		struct ts_error *created = create(code, format, arguments);                        \
		va_end(arguments);                                                                 \
		created;                                                                           \
	})

/* Keeps the old message when there is no memory for the longer one. */
static struct ts_error *join(struct ts_error *err, const char *first, const char *second)
{
	char *message;
	if (err != &ts_enomem && asprintf(&message, "%s: %s", first, second) >= 0) {
		free(err->message);
		err->message = message;
	}
	return err;
}

static struct ts_error *locate(struct ts_error *err, const char *unit, uint64_t position)
{
	char place[32];
	snprintf(place, sizeof(place), "%s %" PRIu64, unit, position);
	return join(err, place, err->message);
}

struct ts_error *ts_error_format(enum ts_error_code code, const char *format, ...)
{
	return CREATE(code, format);
}

struct ts_error *ts_error_errno(int number, const char *format, ...)
{
	enum ts_error_code code = TS_ERROR_INTERNAL;
	if (number == ENOSPC || number == EDQUOT)
		code = TS_ERROR_NO_SPACE;
	else if (number == ENOMEM)
		code = TS_ERROR_NO_MEMORY;
	char text[128];
	struct ts_error *err = CREATE(code, format);
	return join(err, err->message,
		    number == EMFILE ? "too many files are open; raise `ulimit -Hn`"
				     : strerror_r(number, text, sizeof(text)));
}

struct ts_error *ts_error_at_line(enum ts_error_code code, uint64_t line, const char *format, ...)
{
	struct ts_error *err = CREATE(code, format);
	if (err != &ts_enomem)
		err->line = line;
	return locate(err, "line", line);
}

struct ts_error *ts_error_at_offset(enum ts_error_code code, uint64_t offset, const char *format,
				    ...)
{
	struct ts_error *err = CREATE(code, format);
	if (err != &ts_enomem)
		err->offset = (int64_t)offset;
	return locate(err, "offset", offset);
}

struct ts_error *ts_error_in_text(enum ts_error_code code, struct ts_text text, size_t offset,
				  const char *format, ...)
{
	struct ts_error *err = CREATE(code, format);
	if (err == &ts_enomem)
		return err;
	err->line = ts_line_number(text, offset);
	err->offset = (int64_t)offset;
	return locate(err, "line", err->line);
}

struct ts_error *ts_error_prefix(struct ts_error *err, const char *format, ...)
{
	if (!err)
		return NULL;
	ts_cleanup_error struct ts_error *context = CREATE(err->code, format);
	return context == &ts_enomem ? err : join(err, context->message, err->message);
}

struct ts_error *ts_error_copy(const struct ts_error *err)
{
	struct ts_error *copy = ts_error_format(err->code, "%s", err->message);
	if (copy != &ts_enomem) {
		copy->line = err->line;
		copy->offset = err->offset;
	}
	return copy;
}

struct ts_error *ts_error_unless(struct ts_error *err, enum ts_error_code code)
{
	if (err && err->code == code)
		ts_error_destroy(ts_steal(err));
	return err;
}

void ts_error_destroy(struct ts_error *err)
{
	if (!err || err == &ts_enomem)
		return;
	free(err->message);
	free(err);
}

const char *ts_error_code_name(enum ts_error_code code)
{
	return codes[code].name;
}

int ts_error_code_status(enum ts_error_code code)
{
	return codes[code].status;
}

bool ts_error_code_parse(const char *name, enum ts_error_code *ret)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(codes); i++) {
		if (strcmp(codes[i].name, name) == 0) {
			*ret = (enum ts_error_code)i;
			return true;
		}
	}
	return false;
}
