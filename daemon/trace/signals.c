#include "daemon/trace/signals.h"

#include "common/cleanup.h"

enum {
	MAX_CODES = 10,
	CODE_USER = 0,
	CODE_QUEUE = -1,
	CODE_TKILL = -6,
	CODE_KERNEL = 0x80,
};

static const struct {
	const char *name;
	bool is_crash;
	const char *codes[MAX_CODES]; /* From 1. */
} signals[] = {
	[1] = { .name = "SIGHUP" },
	{ .name = "SIGINT" },
	{ "SIGQUIT", .is_crash = true },
	{ "SIGILL",
	  true,
	  { "ILL_ILLOPC", "ILL_ILLOPN", "ILL_ILLADR", "ILL_ILLTRP", "ILL_PRVOPC", "ILL_PRVREG",
	    "ILL_COPROC", "ILL_BADSTK" } },
	{ "SIGTRAP", true, { "TRAP_BRKPT", "TRAP_TRACE", "TRAP_BRANCH", "TRAP_HWBKPT" } },
	{ "SIGABRT", .is_crash = true },
	{ "SIGBUS",
	  true,
	  { "BUS_ADRALN", "BUS_ADRERR", "BUS_OBJERR", "BUS_MCEERR_AR", "BUS_MCEERR_AO" } },
	{ "SIGFPE",
	  true,
	  { "FPE_INTDIV", "FPE_INTOVF", "FPE_FLTDIV", "FPE_FLTOVF", "FPE_FLTUND", "FPE_FLTRES",
	    "FPE_FLTINV", "FPE_FLTSUB" } },
	{ .name = "SIGKILL" },
	{ .name = "SIGUSR1" },
	{ "SIGSEGV",
	  true,
	  { "SEGV_MAPERR", "SEGV_ACCERR", "SEGV_BNDERR", "SEGV_PKUERR", [7] = "SEGV_MTEAERR",
	    "SEGV_MTESERR", "SEGV_CPERR" } },
	{ .name = "SIGUSR2" },
	{ .name = "SIGPIPE" },
	{ .name = "SIGALRM" },
	{ .name = "SIGTERM" },
	{ .name = "SIGSTKFLT" },
	{ .name = "SIGCHLD" },
	{ .name = "SIGCONT" },
	{ .name = "SIGSTOP" },
	{ .name = "SIGTSTP" },
	{ .name = "SIGTTIN" },
	{ .name = "SIGTTOU" },
	{ .name = "SIGURG" },
	{ "SIGXCPU", .is_crash = true },
	{ "SIGXFSZ", .is_crash = true },
	{ .name = "SIGVTALRM" },
	{ .name = "SIGPROF" },
	{ .name = "SIGWINCH" },
	{ .name = "SIGIO" },
	{ .name = "SIGPWR" },
	{ "SIGSYS", true, { "SYS_SECCOMP" } },
};

const char *ts_signal_name(uint32_t number)
{
	return number < TS_ARRAY_SIZE(signals) ? signals[number].name : NULL;
}

bool ts_signal_is_crash(uint32_t number)
{
	return number < TS_ARRAY_SIZE(signals) && signals[number].is_crash;
}

const char *ts_signal_code_name(uint32_t number, int32_t code)
{
	switch (code) {
	case CODE_USER:
		return "SI_USER";
	case CODE_QUEUE:
		return "SI_QUEUE";
	case CODE_TKILL:
		return "SI_TKILL";
	case CODE_KERNEL:
		return "SI_KERNEL";
	default:
		return number < TS_ARRAY_SIZE(signals) && code > 0 && code <= MAX_CODES
			       ? signals[number].codes[code - 1]
			       : NULL;
	}
}
