/** @file
 * Reads the index of one binary in place. An index is immutable, so threads share it without a
 * lock. Its bytes come from a process that parsed foreign input, so every read is checked, and
 * what does not fit is TS_ERROR_DAMAGED. Texts stay valid for as long as the image does. */
#ifndef TS_INDEX_H
#define TS_INDEX_H

#include <stdatomic.h>

#include "common/error.h"
#include "daemon/index/frame.h"

/** Raised whenever the same files would give other bytes, so that stored indexes are made anew. */
enum {
	TS_INDEX_VERSION = 4
};

enum {
	TS_INDEX_BLOCK_SIZE = 64 << 10
};

/** An index's bytes, at one range of addresses that is filled block by block on first use. */
struct ts_index_image {
	const unsigned char *data;
	uint64_t size;
	/** One flag a block, set with release order once its bytes are there. NULL: all are. */
	const atomic_bool *loaded;
	/** Fill a block and set its flag. Threads may ask for the same one at once. */
	struct ts_error *(*load)(struct ts_index_image *image, size_t block);
};

struct ts_index;

/** Check the header of @p image, which is borrowed and must outlive the index. */
ts_must_check struct ts_error *ts_index_create(struct ts_index_image *image, struct ts_index **ret);
/** Accepts NULL. */
void ts_index_destroy(struct ts_index *index);

/** What a lookup fills in beside the frames and the reason. Each costs time. */
enum ts_lookup_flags {
	TS_LOOKUP_SYMBOL = 1 << 0,  /* `symbol`, `symbol_start` and `symbol_size` */
	TS_LOOKUP_ALIASES = 1 << 1, /* `aliases` */
	/** Leave `demangled` equal to `linkage`. */
	TS_LOOKUP_NO_DEMANGLED = 1 << 2,
	/** Set `linkage` equal to `demangled`. */
	TS_LOOKUP_NO_LINKAGE = 1 << 3,
	/** Name the outermost frame as addr2line does: by the alias that debug information defines,
	 * without a clone's suffix, or else by the first alias. It is not demangled. */
	TS_LOOKUP_DEFINED_NAME = 1 << 4,
};

/** Replace @p answer with what is at the link-time @p address. A miss is no error. */
ts_must_check struct ts_error *ts_index_lookup(const struct ts_index *index, uint64_t address,
					       unsigned flags, struct ts_answer *answer);
enum {
	TS_PREFETCH_COUNT = 32
};

/** Start bringing what the lookups of up to TS_PREFETCH_COUNT addresses will read into the
 * processor's cache, all at once. It only saves time, and no answer depends on it. */
void ts_index_prefetch(const struct ts_index *index, const uint64_t *addresses, size_t count,
		       unsigned flags);
/** Only the reason that ts_index_lookup() would give, and much sooner. */
ts_must_check struct ts_error *ts_index_probe(const struct ts_index *index, uint64_t address,
					      enum ts_reason *ret);

/** A compiler gives line 0 to code that belongs to no one line. For such an @p address, find the
 * nearest before it that has a line, within the function that debug information describes.
 * Otherwise, or if there is none, @p ret is @p address itself. */
ts_must_check struct ts_error *ts_index_earlier_line(const struct ts_index *index, uint64_t address,
						     uint64_t *ret);

/** Translate a position in the program's file to a link-time address, preferring an executable
 * segment. @p reason_ret says why not, or is TS_REASON_NONE. */
ts_must_check struct ts_error *ts_index_file_offset(const struct ts_index *index, uint64_t offset,
						    uint64_t *address_ret,
						    enum ts_reason *reason_ret);

/** The reverse, for an address in an executable segment. */
ts_must_check struct ts_error *ts_index_code_offset(const struct ts_index *index, uint64_t address,
						    uint64_t *offset_ret, bool *found_ret);

/** The link-time start of the first loaded segment, or 0 if there is none. */
ts_must_check struct ts_error *ts_index_load_address(const struct ts_index *index, uint64_t *ret);

/** The sum of the sizes of the executable segments. */
ts_must_check struct ts_error *ts_index_code_size(const struct ts_index *index, uint64_t *ret);

/** Find the link-time start of the one executable segment whose pages take up @p size bytes. This
 * places a mapping for a debug file, which has lost the program's offsets. */
ts_must_check struct ts_error *ts_index_code_mapping(const struct ts_index *index, uint64_t size,
						     uint64_t *address_ret, bool *found_ret);

struct ts_index_info {
	uint16_t machine;     /* EM_* */
	uint16_t type;	      /* ET_* */
	uint8_t address_size; /* 4 or 8 */
	bool big_endian;
	bool is_stripped; /* The symbols are only those of .dynsym, and Go's functions. */
	bool has_program; /* Otherwise there was only a debug file. */
	size_t section_count, symbol_count, sled_count;
	size_t stub_count; /* PLT stubs, which ts_index_symbol() numbers after the symbols. */
};

const struct ts_index_info *ts_index_info(const struct ts_index *index);

struct ts_section {
	struct ts_text name;
	/** In an object file and for an overlay, where the index laid the section out. */
	uint64_t address;
	uint64_t size;
	uint64_t flags; /* SHF_* */
};

/** The section with that ELF index. */
ts_must_check struct ts_error *ts_index_section(const struct ts_index *index, size_t number,
						struct ts_section *ret);

struct ts_symbol {
	struct ts_name name;
	uint64_t value; /* As in the table: with a Thumb bit, or relative to its section. */
	uint64_t address;
	uint64_t size;
	uint32_t section; /* For ts_index_section(); 0 for an absolute or common symbol. */
	uint8_t type;	  /* STT_* */
	uint8_t binding;  /* STB_* */
};

/** The defined symbols in the order of the symbol table, those of type STT_FILE included. */
ts_must_check struct ts_error *ts_index_symbol(const struct ts_index *index, size_t number,
					       struct ts_symbol *ret);

/** An entry of the `xray_instr_map` section, with link-time addresses. */
struct ts_sled {
	uint64_t address, function;
	uint32_t id;
	uint8_t kind, version;
	bool always_instrument;
};

/** The sleds in the order of the map, which is that of their ids. */
ts_must_check struct ts_error *ts_index_sled(const struct ts_index *index, size_t number,
					     struct ts_sled *ret);

#endif
