/* One thread holds a buffer and idles until the flush, which makes the runtime write another buffer
 * twice. */
#include "record.h"
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

static sem_t has_buffer;

TRACED void setup(void)
{
	spin(1);
}
TRACED void request(void)
{
	spin(100);
}

UNTRACED static void *idle(void *unused)
{
	setup();
	sem_post(&has_buffer);
	pause();
	return unused;
}

UNTRACED static void *work(void *unused)
{
	for (int i = 0; i < 1500; i++)
		request();
	return unused;
}

UNTRACED int main(void)
{
	pthread_t idler, worker;

	record_start();
	if (sem_init(&has_buffer, 0, 0) || pthread_create(&idler, NULL, idle, NULL) ||
	    sem_wait(&has_buffer) || pthread_create(&worker, NULL, work, NULL) ||
	    pthread_join(worker, NULL))
		abort();
	record_stop();
	return 0;
}
