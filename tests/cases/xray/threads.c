/* Four workers share one set of functions. argv[1]: requests per worker. */
#include "record.h"
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long requests;

TRACED void parse(long n)
{
	spin(30 + n % 40);
}
TRACED void lookup(long n)
{
	spin(n % 50 == 49 ? 20000 : 60);
}

TRACED void commit(void)
{
	pthread_mutex_lock(&lock);
	spin(100);
	pthread_mutex_unlock(&lock);
}

TRACED void request(long n)
{
	parse(n);
	lookup(n);
	if (n % 4 == 0)
		commit();
}

TRACED void *worker(void *unused)
{
	for (long i = 0; i < requests; i++)
		request(i);
	return unused;
}

TRACED void run(void)
{
	pthread_t t[4];

	for (int i = 0; i < 4; i++)
		if (pthread_create(&t[i], NULL, worker, NULL))
			abort();
	for (int i = 0; i < 4; i++)
		pthread_join(t[i], NULL);
}

UNTRACED int main(int argc, char **argv)
{
	requests = argc > 1 ? strtol(argv[1], NULL, 10) : 200;
	record_start();
	run();
	record_stop();
	return 0;
}
