/** @file
 * Errors as values. A function that can fail returns NULL on success and otherwise an error that
 * the caller owns. A message is one sentence for the user: cause, place and remedy. */
#ifndef TS_ERROR_H
#define TS_ERROR_H

#include <stdbool.h>
#include <stdint.h>

#include "common/cleanup.h"
#include "common/text.h"

#define ts_must_check __attribute__((warn_unused_result))
#define ts_printf(string, first) __attribute__((format(printf, string, first)))

/* Enumerator, the API's stable `code`, HTTP status. schema/openapi.json lists the same codes. */
#define TS_ERROR_CODES(X)                                                                          \
	X(BAD_REQUEST, "bad_request", 400)                                                         \
	X(BAD_JSON, "bad_json", 400)                                                               \
	X(BAD_OPTION, "bad_option", 400)                                                           \
	X(BAD_PATTERN, "bad_pattern", 400)                                                         \
	X(UNAUTHORIZED, "unauthorized", 401)                                                       \
	X(FORBIDDEN, "forbidden", 403)                                                             \
	X(NOT_FOUND, "not_found", 404)                                                             \
	X(MISSING, "missing", 404)                                                                 \
	X(BAD_METHOD, "bad_method", 405)                                                           \
	X(OVER_MAX_SIZE, "over_max_size", 406)                                                     \
	X(CONFLICT, "build_id_conflict", 409)                                                      \
	X(IN_USE, "in_use", 409)                                                                   \
	X(TOO_LARGE, "too_large", 413)                                                             \
	X(BAD_ENCODING, "bad_encoding", 415)                                                       \
	X(NOT_ELF, "not_elf", 422)                                                                 \
	X(BAD_BINARY, "bad_binary", 422)                                                           \
	X(NO_SYMBOLS, "no_symbols", 422)                                                           \
	X(INDEXER_FAILED, "indexer_failed", 422)                                                   \
	X(BAD_TRACE, "bad_trace", 422)                                                             \
	X(MISMATCH, "mismatch", 422)                                                               \
	X(UNBOUND, "unbound_module", 422)                                                          \
	X(UNDEFINED_SYMBOL, "undefined_symbol", 422)                                               \
	X(BUSY, "busy", 429)                                                                       \
	X(INTERNAL, "internal", 500)                                                               \
	X(DAMAGED, "damaged_store", 500)                                                           \
	X(PENDING, "pending", 503)                                                                 \
	X(UNAVAILABLE, "unavailable", 503)                                                         \
	X(OVERLOADED, "overloaded", 503)                                                           \
	X(NO_MEMORY, "no_memory", 503)                                                             \
	X(QUOTA, "quota_exceeded", 507)                                                            \
	X(NO_SPACE, "no_space", 507)

enum ts_error_code {
#define X(name, code, status) TS_ERROR_##name,
	TS_ERROR_CODES(X)
#undef X
};

struct ts_error {
	enum ts_error_code code;
	char *message;
	uint64_t line;	/* In the input, from 1; 0 if none. */
	int64_t offset; /* In the input; -1 if none. */
};

/** The error for a failed allocation. It needs none itself and may be destroyed like any other. */
extern struct ts_error ts_enomem;

ts_must_check __attribute__((returns_nonnull)) struct ts_error *
ts_error_format(enum ts_error_code code, const char *format, ...) ts_printf(2, 3);
/** "MESSAGE: strerror(number)", coded as no space, no memory or internal. */
ts_must_check __attribute__((returns_nonnull)) struct ts_error *
ts_error_errno(int number, const char *format, ...) ts_printf(2, 3);
/** "line N: MESSAGE". */
ts_must_check __attribute__((returns_nonnull)) struct ts_error *
ts_error_at_line(enum ts_error_code code, uint64_t line, const char *format, ...) ts_printf(3, 4);
/** "offset N: MESSAGE". */
ts_must_check __attribute__((returns_nonnull)) struct ts_error *
ts_error_at_offset(enum ts_error_code code, uint64_t offset, const char *format, ...)
	ts_printf(3, 4);
/** "line N: MESSAGE", about the byte at @p offset in @p text. It has both line and offset. */
ts_must_check __attribute__((returns_nonnull)) struct ts_error *
ts_error_in_text(enum ts_error_code code, struct ts_text text, size_t offset, const char *format,
		 ...) ts_printf(4, 5);
/** Put "CONTEXT: " before the message. Takes @p err over and passes NULL through. */
ts_must_check struct ts_error *ts_error_prefix(struct ts_error *err, const char *format, ...)
	ts_printf(2, 3);
ts_must_check __attribute__((returns_nonnull)) struct ts_error *
ts_error_copy(const struct ts_error *err);
/** Takes @p err over, and passes it through unless it has @p code. */
ts_must_check struct ts_error *ts_error_unless(struct ts_error *err, enum ts_error_code code);

/** Accepts NULL. */
void ts_error_destroy(struct ts_error *err);
TS_DEFINE_CLEANUP(struct ts_error *, ts_error_destroy)
#define ts_cleanup_error ts_cleanup(ts_error_destroyp)

const char *ts_error_code_name(enum ts_error_code code);
int ts_error_code_status(enum ts_error_code code);
bool ts_error_code_parse(const char *name, enum ts_error_code *ret);

#endif
