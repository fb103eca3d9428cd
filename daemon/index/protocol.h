/** @file
 * How the daemon talks to `tracesym-indexer inspect`, `index`, `locals`, `demangle` and
 * `probe`. For `unwind`, see unwinding.h too.
 *
 * Input. The indexer opens no path. Its stdin is a SOCK_SEQPACKET socket on which each message is
 * a role with one descriptor attached; end of file ends the list. The roles are `program` (exactly
 * one, first), `debug` and `dwz` (at most one each) and `dwo` (any number, packages included). For
 * a person who debugs it, arguments of the form ROLE=PATH replace the socket.
 *
 * `demangle` takes one file as `names`, with a NUL after each name. It prints their readable forms
 * in the same way, and the empty string for one that is not mangled.
 *
 * `probe` takes no file. It prints which layers of its sandbox refused what they should, as the
 * JSON object {"no_new_privs", "landlock", "seccomp", "rlimits"} of booleans.
 *
 * Without its seccomp filter the indexer reads no file, unless TS_ALLOW_UNCONFINED follows the
 * mode.
 *
 * Failure. Exit status 1, and as the last line of stderr "CODE: MESSAGE" with a code of
 * common/error.h. Any other end is a crash.
 *
 * `inspect` takes one file of any kind as `program`, reads little of it, and prints a JSON object.
 * Ids are lower-case hex. Members that do not apply are left out.
 *
 *   kind            "program" (it holds its code, stripped or not), "debug" (its code sections are
 *                   NOBITS), "dwz", "dwo" (a .dwo or .dwp file) or "bitcode" (LLVM's)
 *   build_id        for a DWARF 5 supplementary file, its checksum
 *   has             of "symbols", "lines", "inlines", "xray" and "go_table", what it gives itself
 *   symbol_table    "full" (.symtab), "mini" (.gnu_debugdata) or "dynamic": the best that it has
 *   layout          a hash of the addresses and sizes of the executable sections, if it has a
 *                   section table
 *   code            a hash of their bytes
 *   local_symbols   a hash, in any order, of the names and addresses of .symtab's local functions
 *   global_symbols  the same for its other functions
 *   crc32           of the whole file, in 8 digits, if its kind is "debug" or it has no build-id
 *   debuglink       {"name", "crc32"}
 *   dwz             {"name", "id"}: the shared file that its DWARF refers to
 *   needs_dwo       [{"name", "id"}], one a skeleton unit; a name is joined to the unit's folder,
 *                   and an id is the number in 16 digits
 *   dwo_ids         the split units that it holds: a "dwo" file, or an object made with
 *                   `-gsplit-dwarf=single`
 *
 * `index` prints records, each a struct ts_index_record and `size` bytes. A block's bytes are one
 * zstd frame with a checksum; all blocks but the last hold TS_INDEX_BLOCK_SIZE bytes, and they may
 * come in any order. The last record is TS_INDEX_SUMMARY, whose bytes are the JSON object
 * {"size": bytes of the whole image, "warnings": [at most 20 sentences about damaged parts]}.
 *
 * `locals` is `index`, with the local variables of each function too.
 *
 * With a file `addresses`, which holds link-time addresses as uint64_t, `index` makes an early
 * index, which answers only for the code at those. Its summary also has `needs_dwo`: the split
 * units that it would need and was not given. If there are any, it must not be used. `glance` is
 * `inspect` for such a run, with an empty list in `needs_dwo`. */
#ifndef TS_INDEX_PROTOCOL_H
#define TS_INDEX_PROTOCOL_H

#include <stdint.h>

#define TS_INDEXER_NAME "tracesym-indexer"
#define TS_ALLOW_UNCONFINED "--allow-unconfined"
#define TS_INDEX_SUMMARY UINT32_MAX
#define TS_MAX_NAME_LIST_SIZE (256 << 20)

/** In the machine's own byte order. */
struct ts_index_record {
	uint32_t block;
	uint32_t size;
};

#endif
