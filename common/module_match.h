/** @file
 * The one rule for which of the binaries that a user offers belongs to which module of a trace. The
 * client applies it to `--module` and `-e`, and the daemon to `module` options and `binary` parts.
 * It only compares names and ids, and opens nothing. All strings are borrowed. */
#ifndef TS_MODULE_MATCH_H
#define TS_MODULE_MATCH_H

#include "common/digest.h"
#include "common/vector.h"

/** What a log calls the module of addresses that name none, and the kernel. */
#define TS_PROGRAM_MODULE "(program)"
#define TS_KERNEL_IMAGE "vmlinux"

enum {
	TS_MAX_RIVALS = 32
};

struct ts_offer {
	struct ts_text name;   /* NAME of an option NAME=..., or the name of a file. */
	struct ts_id id;       /* Offers with one id are one binary. */
	struct ts_id build_id; /* Of a file. Empty if it has none. */
	const char *path;      /* For the caller. */
	bool is_debug_file;    /* It gives way to a program that matches as well. */
	bool may_be_program;   /* Not known to be a library or a symbol map. */
	bool is_used;	       /* Set once it has matched a module. */
	unsigned ways; /* A bit for each way in which it has matched one of the present modules. */
};
TS_DEFINE_VECTOR(ts_offer_vector, struct ts_offer)

/** The ways in which an offer can match, the surest first. */
enum ts_match {
	TS_MATCH_OPTION_BUILD_ID, /* NAME is the module's build-id. */
	TS_MATCH_OPTION_NAME,
	TS_MATCH_OPTION_BASE_NAME,
	TS_MATCH_BUILD_ID,
	TS_MATCH_NAME, /* Or it is the very file at the module's path. */
	TS_MATCH_BASE_NAME,
	TS_MATCH_SOLE, /* The only file for the only module, program or numbered library. */
};

struct ts_module_match {
	const char *name;
	const char *build_id;  /* NULL if the trace does not say. */
	struct ts_id own_file; /* The id of the file at that path. Empty if none is known. */
	unsigned choice;       /* Which of several rivals to take, from 1. With 0, none is. */

	const struct ts_offer *offer; /* NULL if none matches, or several do. */
	enum ts_match way;
	const struct ts_offer *rivals[2]; /* Two different binaries that match by name alike. */
	unsigned rival_count;		  /* How many do, up to TS_MAX_RIVALS. */
};
TS_DEFINE_VECTOR(ts_module_match_vector, struct ts_module_match)

/** A zeroed one is empty. */
struct ts_matcher {
	struct ts_offer_vector options, files;
	struct ts_module_match_vector modules;
	bool is_log; /* One file may have several names, and one name several builds. */
	bool is_profile;
	bool is_partial; /* These are not all of the log's modules. */
};

void ts_matcher_deinit(struct ts_matcher *matcher);

/** An XRay log knows a shared library only by a number, which follows this in the module's name. */
#define TS_NUMBERED_LIBRARY "library#"

static inline bool ts_is_numbered_library(const char *name)
{
	return ts_text_starts_with(ts_text_of(name), TS_TEXT(TS_NUMBERED_LIBRARY));
}

size_t ts_count_numbered_libraries(const struct ts_matcher *matcher);

/** Whether the name is not that of a library, a JIT map or the kernel's code. */
bool ts_may_be_program(const char *path);

/** A log's module may be a process's title, "PROGRAM: TASK", or its name after a logger's prefix,
 * "TAG: PROGRAM". Sets both, and returns false for any other name. */
bool ts_split_title(struct ts_text name, struct ts_text *first_ret, struct ts_text *last_ret);

/** Set the last members of each module, which are zero before. */
void ts_match_modules(struct ts_matcher *matcher);

/** TS_ERROR_MISMATCH if the build-id @p traced is not NULL, and the binary has another or none. */
ts_must_check struct ts_error *ts_check_build_id(const char *traced, const char *of_binary);

#endif
