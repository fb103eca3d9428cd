/* One thread: nesting, a loop and recursion. 579 calls. */
#include "record.h"

TRACED static void checksum(int n)
{
	spin(20 + 7 * n);
}
TRACED void read_page(int n)
{
	checksum(n);
	spin(50);
}
TRACED void write_page(int n)
{
	checksum(n);
	checksum(n + 1);
	spin(90);
}
TRACED int fib(int n)
{
	return n < 2 ? n : fib(n - 1) + fib(n - 2);
}
TRACED void never_called(void)
{
	spin(1);
}

TRACED void transaction(int n)
{
	read_page(n);
	if (n % 3 == 0)
		write_page(n);
}

TRACED int main(void)
{
	for (int i = 0; i < 99; i++)
		transaction(i);
	for (int i = 0; i < 5; i++)
		checksum(i);
	return fib(10) != 55;
}
