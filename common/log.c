#include "common/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void ts_log(const char *format, ...)
{
	char line[2048];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	for (char *c = line; *c; c++)
		if ((unsigned char)*c < ' ')
			*c = '?';
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}

void ts_log_error(struct ts_error *err)
{
	if (err)
		ts_log("%s", err->message);
	ts_error_destroy(err);
}
