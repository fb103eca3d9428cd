/* Parent and child append to one log. The child inherits the parent's unwritten
 * records, so everything before fork() is in the log twice under the parent's ids. */
#include "record.h"
#include <sys/wait.h>
#include <unistd.h>

TRACED void setup(void)
{
	spin(100);
}
TRACED void step(int n)
{
	spin(40 + n);
}
TRACED void in_child(void)
{
	for (int i = 0; i < 10; i++)
		step(i);
}
TRACED void in_parent(void)
{
	for (int i = 0; i < 6; i++)
		step(i);
}

TRACED int main(void)
{
	int status;
	pid_t pid;

	setup();
	if ((pid = fork()) < 0)
		return 1;
	if (pid == 0) {
		in_child();
		return 0;
	}
	in_parent();
	return waitpid(pid, &status, 0) != pid || status != 0;
}
