/* Logged first arguments; with -DCUSTOM also custom events, with -DTYPED typed ones. */
#include "record.h"
#include <stdint.h>
#include <stdio.h>

TRACED void fetch(void)
{
	spin(80);
}
TRACED_ARG void get_key(uint64_t key)
{
	fetch();
	spin(key % 64);
}

TRACED void batch(int n)
{
	char text[40];
	int len = snprintf(text, sizeof text, "batch %d: \"start\"", n);

#ifdef CUSTOM
	__xray_customevent(text, len);
#endif
	get_key(n);
	get_key(UINT64_MAX - n);
#ifdef CUSTOM
	__xray_customevent("\0\1\n\377", 4);
#endif
#ifdef TYPED
	__xray_typedevent(7 + n % 2, text, len);
#endif
	spin(len);
}

UNTRACED int main(void)
{
	record_start();
	for (int i = 0; i < 20; i++)
		batch(i);
	record_stop();
	return 0;
}
