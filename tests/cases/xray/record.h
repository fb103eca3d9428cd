/* Shared by the recorded programs. With -DFDR the program drives the flight
 * data recorder itself, configured by XRAY_FDR_OPTIONS; otherwise both calls do
 * nothing and basic mode is switched on from XRAY_OPTIONS. */
#ifndef RECORD_H
#define RECORD_H
#include <stdlib.h>

#define TRACED __attribute__((noinline, xray_always_instrument))
#define TRACED_ARG __attribute__((noinline, xray_always_instrument, xray_log_args(1)))
#define UNTRACED __attribute__((xray_never_instrument))

static _Thread_local volatile unsigned long sink;

UNTRACED static inline void spin(unsigned long n)
{
	while (n--)
		sink = sink + n;
}

#ifdef FDR
/* The runtime's own headers are C++ only. */
int __xray_log_select_mode(const char *mode);
int __xray_log_init_mode(const char *mode, const char *config);
int __xray_patch(void);
int __xray_log_finalize(void);
int __xray_log_flushLog(void);

UNTRACED static inline void record_start(void)
{
	if (__xray_log_select_mode("xray-fdr") != 0 || __xray_log_init_mode("xray-fdr", "") != 2 ||
	    __xray_patch() != 1)
		abort();
}

UNTRACED static inline void record_stop(void)
{
	if (__xray_log_finalize() != 4 || __xray_log_flushLog() != 2)
		abort();
}
#else
UNTRACED static inline void record_start(void)
{
}
UNTRACED static inline void record_stop(void)
{
}
#endif
#endif
