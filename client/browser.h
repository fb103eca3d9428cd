/** @file
 * Starts the user's browser: $BROWSER, or else xdg-open. */
#ifndef TS_BROWSER_H
#define TS_BROWSER_H

#include "common/error.h"

/** Any user can read a command line. So a link that @p has_secret goes into a file of the user's
 * own, and the browser is given that file, which leads on to it. */
ts_must_check struct ts_error *ts_browser_open(const char *link, bool has_secret);

#endif
