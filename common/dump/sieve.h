/** @file
 * Makes the extract of a dump that arrives once and in order, without writing any of it to disk.
 *
 * Which pages matter is not known before the end: gdb writes the registers last, and a signal frame
 * may point back at any stack. So the pages that are not zero are held in memory. A mapping with
 * too many is taken for a heap, and keeps only those near a stack pointer that is known by then. */
#ifndef TS_DUMP_SIEVE_H
#define TS_DUMP_SIEVE_H

#include "common/dump/dump.h"

struct ts_sieve;

ts_must_check struct ts_error *ts_sieve_create(enum ts_dump_kind kind, struct ts_sieve **ret);
/** Accepts NULL. */
void ts_sieve_destroy(struct ts_sieve *sieve);
TS_DEFINE_CLEANUP(struct ts_sieve *, ts_sieve_destroy)

ts_must_check struct ts_error *ts_sieve_write(struct ts_sieve *sieve, struct ts_text bytes);
/** The bytes that it holds. Accepts NULL. */
size_t ts_sieve_memory(const struct ts_sieve *sieve);
/** Append the encoded extract of what has arrived to @p out. */
ts_must_check struct ts_error *ts_sieve_finish(struct ts_sieve *sieve, struct ts_buffer *out);

#endif
