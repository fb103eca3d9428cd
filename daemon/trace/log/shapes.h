/** @file
 * The shapes in which programs print frames, and what each writer means by an address. A new writer
 * takes a row in shapes.c, a parser in shapes/, and a cue in log.c if its lines hold none yet. */
#ifndef TS_LOG_SHAPES_H
#define TS_LOG_SHAPES_H

#include "common/text.h"

/** The rows, in the order in which their parsers are tried. */
enum ts_log_style {
	TS_LOG_NONE,
	TS_LOG_DATA,		 /* {{{data:0x560030}}}, or ThreadSanitizer's global '<null>' */
	TS_LOG_GDB,		 /* #1  0x000000000055f1c9 in ?? () */
	TS_LOG_SYSTEMD,		 /* #1  0x000000000055f1c9 n/a (demo + 0x11c9) */
	TS_LOG_EU_STACK,	 /* #1  0x000000000055f1c9 - /opt/demo */
	TS_LOG_GFORTRAN,	 /* #1  0x55f1c8 in ??? */
	TS_LOG_ENVOY,		 /* #1: [0x55f1c9] */
	TS_LOG_SANITIZER,	 /* #1 0x55f1c8  (/opt/demo+0x11c8) */
	TS_LOG_LLVM,		 /* #1 0x000000000055f1c9 (/opt/demo+0x11c9) */
	TS_LOG_THREAD_SANITIZER, /* #1 <null> <null> (demo+0x11c8) */
	TS_LOG_FINISHED,	 /* Any of those three, with a place. Only its number can change. */
	TS_LOG_ANDROID,		 /* #01 pc 000011c4  /data/demo (main+52) */
	TS_LOG_CEPH,		 /* 1: (Shop::open()+0x39) [0x55f1c9] */
	TS_LOG_GLIBC,		 /* ./demo(main+0x39) [0x55f1c9] */
	TS_LOG_STATIC_GLIBC,	 /* [0x55f1c9] */
	TS_LOG_JVM,		 /* C  [libdemo.so+0x11c9] */
	TS_LOG_KERNEL,		 /* work+0x39/0x40 [demo] */
	TS_LOG_DMESG,	   /* segfault at 0 ip 55f1c9 sp 7ffe10 error 4 in demo[55f000+1000] */
	TS_LOG_VALGRIND,   /* by 0x1091C8: ??? (in /opt/demo) */
	TS_LOG_CLICKHOUSE, /* 1. ? @ 0x55f1c9 in /opt/demo */
	TS_LOG_GLOG,	   /* @           0x55f1c9 (unknown) */
	TS_LOG_ABSEIL,	   /* @           0x55f1c9         64  (unknown) */
	TS_LOG_BOOST,	   /* 1# 0x000000000055F1C9 in ./demo */
	TS_LOG_MONGODB,	   /* {"a":"55F1C9","b":"55E000","o":"11C9"} */
	TS_LOG_ESP_IDF,	   /* Backtrace: 0x400d11c6:0x3ffb5700 */
	TS_LOG_ZEPHYR,	   /* 1: ra: 200011ca */
	TS_LOG_SEASTAR,	   /* 0x55f1c8, or /opt/libdemo.so+0x11c8 */
	/* These have no parser in the table. */
	TS_LOG_SUMMARY, /* SUMMARY: AddressSanitizer: SEGV (/opt/demo+0x11c8) */
	TS_LOG_MARKUP,	/* {{{bt:1:0x55f1c9}}} */
	TS_LOG_PC,	/* {{{pc:0x55f1c9}}} */
	TS_LOG_SYMBOL,	/* {{{symbol:_Z4workv}}}. These are the trace's `names`. */
	TS_LOG_PATTERN, /* Whatever the user's pattern matches. */
	TS_LOG_STYLE_COUNT
};

/** Which of a writer's addresses are those after a call. */
enum ts_log_rule {
	TS_RULE_STEPPED, /* None: it has stepped back into each call. */
	TS_RULE_RETURNS, /* All, but for the one that a signal interrupted. */
	TS_RULE_PC_THEN_RETURNS,
	/** It follows frame pointers, and so misses the frame that a signal interrupted. */
	TS_RULE_ONLY_RETURNS,
	/** Writers of either rule share the shape. The code tells, or else the frame's `step`. */
	TS_RULE_RETURNS_OR_STEPPED,
};

/** What an address is counted from. */
enum ts_log_origin {
	TS_FROM_LINK,	 /* It is a link-time address. */
	TS_FROM_IMAGE,	 /* The first page of the module. */
	TS_FROM_SYMBOL,	 /* The frame's `symbol`. */
	TS_FROM_MAPPING, /* The first page of the module's code, whose `size` tells the segment. */
	TS_FROM_PROCESS, /* Nothing says where the module was loaded. */
};

/** What ends a stack, beside a frame of another family. */
enum ts_log_order {
	TS_ENDS_AT_OTHER_LINE,
	TS_ENDS_AT_LOWER_NUMBER,
	TS_ENDS_AT_MARK, /* Other lines stand between its frames, so the parser says. */
	TS_IN_NO_STACK,
};

enum ts_log_trait {
	TS_SHAPE_SHARES_LINE = 1 << 0, /* More frames may follow on its line. */
	TS_SHAPE_REPEATS_PC = 1 << 1,  /* The stack after a leading pc is whole without that. */
	TS_SHAPE_STEPS_PC = 1 << 2,    /* Its writer steps back from an interrupted frame too. */
	TS_SHAPE_PATCHED = 1 << 3,     /* Its code is rewritten as it runs. */
	TS_SHAPE_RENUMBERS = 1 << 4,   /* Its writer numbers inlined frames too. */
	/** Its writer takes the nearest symbol for the function, however far that is. */
	TS_SHAPE_GUESSES = 1 << 5,
};

/** A frame's span becomes `before`, the function, `between`, the place and `after`. Without a
 * place, the frame's `tail` follows the function. */
struct ts_log_wording {
	const char *before, *between, *after;
};

struct ts_log_frame;
struct ts_log_state;

/** Fill in a frame that is in @p line, and has its shape's defaults. Any text may stand before it.
 * After false, the frame is of no use. */
typedef bool ts_log_parser(const struct ts_log_state *state, struct ts_text line,
			   struct ts_log_frame *frame);

struct ts_log_shape {
	const char *name; /* The API's `style`. */
	ts_log_parser *parse;
	enum ts_log_rule rule;
	enum ts_log_origin origin;
	enum ts_log_order order;
	const struct ts_log_wording *wording; /* NULL if the writer of text has its own. */
	unsigned traits;
	enum ts_log_style family; /* The shape whose stacks it stands in, if not its own. */
};

extern const struct ts_log_shape ts_log_shapes[TS_LOG_STYLE_COUNT];

/** Any of @p traits. */
static inline bool ts_log_style_has(enum ts_log_style style, unsigned traits)
{
	return ts_log_shapes[style].traits & traits;
}

static inline enum ts_log_style ts_log_family(enum ts_log_style style)
{
	return ts_log_shapes[style].family ? ts_log_shapes[style].family : style;
}

/** Give @p frame a style, with its rule and its origin. */
void ts_log_set_shape(struct ts_log_frame *frame, enum ts_log_style style);

/** Fill in all but the frame's `module` and its place in a stack. False if the line has none. */
bool ts_log_parse_frame(const struct ts_log_state *state, struct ts_text line,
			struct ts_log_frame *ret);

/** Whether the line sums a sanitizer's report up. */
bool ts_log_is_summary(struct ts_text line);

#endif
