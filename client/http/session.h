/** @file
 * The secret by which a daemon tells this user's files from those of other anonymous callers. A
 * process has one. Set it before any thread sends a request. */
#ifndef TS_SESSION_H
#define TS_SESSION_H

#define TS_SESSION_HEADER "Tracesym-Session: "

/** Take the secret that this user has for @p address in every run, unless one is set. */
void ts_session_resume(const char *address);
/** Take a secret that no other run has. */
void ts_session_start_anew(void);
/** The header's line, or NULL if no secret is set. */
const char *ts_session_header(void);

#endif
