/* usage: recording ROUNDS own|library
 * Prints the nanoseconds of CPU time that a call takes. With -DLIBRARY it is the library instead.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A round is one call of NAME and three that it makes. */
enum {
	CALLS_A_ROUND = 4
};

#define DEFINE_ROUND(name)                                                                         \
	__attribute__((noinline)) static void name##_leaf(void)                                    \
	{                                                                                          \
		__asm__ volatile("");                                                              \
	}                                                                                          \
	__attribute__((noinline)) void name(void)                                                  \
	{                                                                                          \
		for (int i = 1; i < CALLS_A_ROUND; i++)                                            \
			name##_leaf();                                                             \
	}

void library_round(void);

#ifdef LIBRARY
DEFINE_ROUND(library_round)
#else
static void own_round(void);
DEFINE_ROUND(own_round)

int main(int argc, char **argv)
{
	if (argc != 3)
		return EXIT_FAILURE;
	long rounds = strtol(argv[1], NULL, 10);
	void (*round)(void) = strcmp(argv[2], "own") == 0 ? own_round : library_round;
	clock_t start = clock();
	for (long i = 0; i < rounds; i++)
		round();
	double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
	printf("%f\n", 1e9 * seconds / (double)(rounds * CALLS_A_ROUND));
}
#endif
