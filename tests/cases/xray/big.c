/* argv[1] calls over four threads and 256 functions. The call graph is fixed:
 * five levels, up to three callees each, chosen by a per-thread generator. */
#include "record.h"
#include <pthread.h>

static void (*const table[256])(int);
static _Thread_local long left;
static _Thread_local unsigned state;
static long per_thread;

UNTRACED static inline unsigned next(void)
{
	state = state * 1664525u + 1013904223u;
	return state >> 16;
}

UNTRACED static void body(unsigned self, int depth)
{
	left--;
	spin(next() % 16);
	for (unsigned i = 0; i < 3 && depth < 4 && left > 0; i++)
		if (next() % 3)
			table[(self * 5 + i * 37 + 11) % 256](depth + 1);
}

/* clang-format off */
#define X16(m, h) m(h##0) m(h##1) m(h##2) m(h##3) m(h##4) m(h##5) m(h##6) m(h##7) \
	m(h##8) m(h##9) m(h##a) m(h##b) m(h##c) m(h##d) m(h##e) m(h##f)
#define X256(m) X16(m, 0x0) X16(m, 0x1) X16(m, 0x2) X16(m, 0x3) X16(m, 0x4) X16(m, 0x5) \
	X16(m, 0x6) X16(m, 0x7) X16(m, 0x8) X16(m, 0x9) X16(m, 0xa) X16(m, 0xb) \
	X16(m, 0xc) X16(m, 0xd) X16(m, 0xe) X16(m, 0xf)
/* clang-format on */
#define DEFINE(n)                                                                                  \
	TRACED static void btree_page_operation_##n(int depth)                                     \
	{                                                                                          \
		body(n, depth);                                                                    \
	}
#define LIST(n) btree_page_operation_##n,

X256(DEFINE)
static void (*const table[256])(int) = { X256(LIST) };

TRACED static void *worker(void *number)
{
	state = *(const unsigned *)number;
	for (left = per_thread; left > 0;)
		table[next() % 16](0);
	return NULL;
}

UNTRACED int main(int argc, char **argv)
{
	static unsigned seeds[4] = { 1, 2, 3, 4 };
	pthread_t t[4];

	per_thread = argc > 1 ? strtol(argv[1], NULL, 10) / 4 : 1000;
	record_start();
	for (size_t i = 0; i < 4; i++)
		if (pthread_create(&t[i], NULL, worker, &seeds[i]))
			abort();
	for (int i = 0; i < 4; i++)
		pthread_join(t[i], NULL);
	record_stop();
	return 0;
}
