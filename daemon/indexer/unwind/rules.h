/** @file
 * The call frame information of one program: for each address, how to find the caller's registers.
 * libdw reads the tables. Its own walker is not used, since that opens files, and guesses from the
 * frame pointer without saying so. */
#ifndef TS_UNWIND_RULES_H
#define TS_UNWIND_RULES_H

#include <elfutils/libdw.h>

#include "daemon/index/unwinding.h"
#include "daemon/indexer/elf/file.h"

/** In a set of registers. */
#define TS_REGISTER_BIT(number) (UINT32_C(1) << (number))

struct ts_register_rule {
	enum ts_rule_kind {
		TS_RULE_UNDEFINED,
		TS_RULE_SAVED,	    /* In memory, at `offset` from the frame's address. */
		TS_RULE_REGISTER,   /* The sum of `offset` and the register `from`. */
		TS_RULE_FRAME,	    /* The sum of `offset` and the frame's address. */
		TS_RULE_EXPRESSION, /* The value of `operations`, of which there are `offset`. */
		TS_RULE_SAVED_AT,   /* In memory, at that value. */
	} kind : 8;
	uint8_t number, from;
	int32_t offset;
	const Dwarf_Op *operations;
};

struct ts_unwind_rule {
	bool is_known; /* Otherwise only the next two members and `call_distance` count. */
	bool is_code;
	bool ends_call; /* The address is the last byte of a call. */
	bool is_signal_frame;
	uint8_t count;
	int32_t call_distance; /* From the end of a direct call to where it goes. Otherwise 0. */
	uint32_t kept;	       /* The registers that have the caller's values already. */
	struct ts_register_rule frame, return_address;
	struct ts_register_rule registers[];
};

struct ts_unwind_tables;

/** Takes @p program over, also on failure. */
ts_must_check struct ts_error *ts_unwind_tables_create(struct ts_elf *program,
						       struct ts_unwind_tables **ret);
/** Accepts NULL. */
void ts_unwind_tables_destroy(struct ts_unwind_tables *tables);
/** Takes @p debug over. It serves where only `.debug_frame` describes the code. */
void ts_unwind_tables_add_debug_file(struct ts_unwind_tables *tables, struct ts_elf *debug);

/** The program's EM_*, or EM_NONE if it cannot be unwound. */
uint32_t ts_unwind_tables_machine(const struct ts_unwind_tables *tables);
/** The offset in the file of what is loaded at @p distance from the program's first page. If
 * that is no code, neither is what lies at the offset. */
uint64_t ts_unwind_tables_offset(const struct ts_unwind_tables *tables, uint64_t distance);
/** The rule for the code at @p offset in the file. It lives as long as the tables. NULL: out of
 * memory. */
const struct ts_unwind_rule *ts_unwind_tables_find(struct ts_unwind_tables *tables,
						   uint64_t offset);
/** Whether a function may begin at @p offset, or with the instruction before. */
bool ts_unwind_tables_is_start(struct ts_unwind_tables *tables, uint64_t offset);
bool ts_unwind_tables_is_go(const struct ts_unwind_tables *tables);
bool ts_unwind_tables_has_code(const struct ts_unwind_tables *tables, uint64_t offset,
			       struct ts_text code);

#endif
