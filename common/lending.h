/** @file
 * How a caller on a unix socket lends open files with a request. Its head gives their number in
 * TS_LENT_FILES_HEADER. The daemon answers with the interim reply TS_LENDING_CUE. The caller then
 * sends one byte with the descriptors attached, and after that the body. */
#ifndef TS_LENDING_H
#define TS_LENDING_H

#define TS_LENT_FILES_HEADER "Tracesym-Lent-Files"
#define TS_LENDING_CUE "HTTP/1.1 150 Lend Files\r\n\r\n"

enum {
	TS_MAX_LENT_FILES = 250 /* Linux passes at most 253 in one message. */
};

#endif
