/** @file
 * The bytes of an index, shared by its writer and its reader; docs/index-format.md explains them.
 * Offsets count from the start of the image, and offset 0 means "none". */
#ifndef TS_INDEX_FORMAT_H
#define TS_INDEX_FORMAT_H

#include <stdint.h>

/** "tracesym" on a little-endian machine. An image of the other byte order fails to match. */
#define TS_FORMAT_MAGIC UINT64_C(0x6d79736563617274)

enum ts_format_table_id {
	TS_TABLE_FENCES,    /* uint64_t: the first start of each page */
	TS_TABLE_PAGES,	    /* struct ts_format_page */
	TS_TABLE_FILES,	    /* struct ts_format_file, numbered from 1 */
	TS_TABLE_SYMBOLS,   /* struct ts_format_symbol, numbered from 1 */
	TS_TABLE_SECTIONS,  /* struct ts_format_section */
	TS_TABLE_SEGMENTS,  /* struct ts_format_segment */
	TS_TABLE_SLEDS,	    /* struct ts_format_sled */
	TS_TABLE_WINDOWS,   /* struct ts_format_window */
	TS_TABLE_VARIABLES, /* struct ts_format_variable, by address */
	TS_TABLE_FRAMES,    /* struct ts_format_frame, by body. Only in an index with locals. */
	TS_TABLE_COUNT
};

struct ts_format_table {
	uint32_t offset, count;
};

/** The last bytes of the image. */
struct ts_format_footer {
	struct ts_format_table tables[TS_TABLE_COUNT];
	uint32_t listed_symbols; /* The rest of the table is made up: PLT stubs. */
	uint16_t machine, type;
	uint8_t address_size, big_endian, is_stripped, has_program;
	uint32_t version;
	uint64_t magic;
};

/** What holds from one start to the next. */
struct ts_format_range {
	uint32_t body;	    /* Lines and inlined calls. */
	uint32_t name;	    /* Of the outermost frame. */
	uint32_t file;	    /* Of the outermost frame, where the body gives none. */
	uint32_t symbol;    /* The one that covers the range. */
	uint8_t reason : 5; /* enum ts_reason */
	/* enum ts_omission. Without its split unit, a body puts the rows that may be of an inlined
	 * function into a call with no name. */
	uint8_t omission : 3;
	/* Debug information calls the function by the first `defined_size` bytes (0: all) of the
	 * name that is `defined_alias` steps along the symbol's ring. */
	uint8_t defined_alias;
	uint16_t defined_size;
};

enum {
	TS_FORMAT_PAGE_RANGES = 64,
	TS_FORMAT_RUN_ROWS = 12,
};

/** The ranges cover every address. The last page is filled up with ranges at UINT64_MAX. */
struct ts_format_page {
	uint64_t starts[TS_FORMAT_PAGE_RANGES];
	struct ts_format_range ranges[TS_FORMAT_PAGE_RANGES];
};

/** Followed by `size` bytes: the spelling that people read. */
struct ts_format_name {
	uint32_t size;
	uint32_t linkage; /* Another name, if the linker's spelling differs. */
};

/** The path is followed by a uint32_t: how many of its bytes are the build folder's. */
struct ts_format_file {
	uint32_t offset, size;
};

/** Followed by `run_count + 1` checkpoints, the rows, from the last checkpoint on the calls, and as
 * its last 4 bytes the offset of its declarations.
 *
 * Declarations are their size in 4 bytes, then one entry for each call and last one for the
 * function. An entry is the offset of the short name in 4 bytes, then in LEB128: the step from the
 * previous call's number (0 for the function), the file and line of the declaration, and the
 * distance of the first instruction from the body's start (zigzag, plus 1; 0 if unknown). */
struct ts_format_body {
	uint64_t start;
	uint32_t size; /* Of all that follows. */
	uint32_t run_count;
};

struct ts_format_checkpoint {
	uint32_t address;  /* From the body's start. */
	uint32_t position; /* From the first row. */
};

/** A row is one byte of these, then in LEB128: the step in address if the byte cannot hold it, the
 * change of line (zigzag), the column, and whichever of file, call and discriminator are flagged.
 * A run starts from the address of its checkpoint and zero for all else.
 *
 * A call is the offset of its name in 4 bytes, then in LEB128: the distance back to the call that
 * it is inlined in (0 if none), and its file, line, column and discriminator. A row names a call by
 * its position from the first one, plus 1. */
enum {
	TS_ROW_STEP_MASK = 0x1f, /* All ones: the step follows. */
	TS_ROW_FILE = 0x20,
	TS_ROW_CALL = 0x40,
	TS_ROW_DISCRIMINATOR = 0x80,
};

struct ts_format_symbol {
	uint64_t value, address, size;
	uint32_t name, section;
	uint32_t next_alias; /* A ring of the symbols at this address; 0 if there is no other. */
	uint8_t type, binding, padding[2];
};

struct ts_format_variable {
	uint64_t address;
	uint32_t file, line;
};

/** The parameters and local variables of the function that has `body`. */
struct ts_format_frame {
	uint32_t body;
	struct ts_format_table locals; /* struct ts_format_local, in the order of DWARF */
	struct ts_format_table calls;  /* struct ts_format_inlined_locals, by address */
};

/** Where an inlined call is the innermost, and which of the locals are its own or its callees'. */
struct ts_format_inlined_locals {
	uint64_t start, end;
	uint32_t first, count;
};

struct ts_format_local {
	int64_t offset;
	uint64_t size, tag_offset;
	uint32_t function, name, file, line;
	uint8_t has_offset, has_size, has_tag_offset, padding[5];
};

struct ts_format_section {
	uint64_t address, size, flags;
	uint32_t name, padding;
};

struct ts_format_segment {
	uint64_t offset, size, address, executable;
};

struct ts_format_sled {
	uint64_t address, function;
	uint32_t id;
	uint8_t kind, version, always_instrument, padding;
};

/** The base of a window whose addresses lie in several sections. */
#define TS_FORMAT_AMBIGUOUS UINT64_MAX

/** Where sections share addresses, as in an object file or as overlays, the index has moved them.
 * `base` is to be added to an address below `end`. The first window that holds it counts. */
struct ts_format_window {
	uint64_t end, base;
};

#endif
