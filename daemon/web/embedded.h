/** @file
 * The page's files, compiled into the daemon. Both lists have the same order, and end with NULL. */
#ifndef TS_WEB_EMBEDDED_H
#define TS_WEB_EMBEDDED_H

extern const char *const ts_page_file_names[];
extern const char *const ts_page_file_texts[];

#endif
