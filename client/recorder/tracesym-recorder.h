/* For programs that are built with -finstrument-functions and recorded by tracesym. */
#ifndef TRACESYM_RECORDER_H
#define TRACESYM_RECORDER_H

#ifdef __cplusplus
extern "C" {
#endif

void __cyg_profile_func_enter(void *function, void *call_site);

/* End the recording, in every thread and process. Safe in a signal handler.
 *
 * It needs no library: the request is the entry of a null function, which the C library's own hook
 * ignores when nothing records. */
__attribute__((no_instrument_function)) static __inline__ void tracesym_stop_recording(void)
{
	__cyg_profile_func_enter(0, 0);
}

#ifdef __cplusplus
}
#endif

#endif
