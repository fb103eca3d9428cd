/* Tail calls: the caller's tail exit is logged before the callee's entry. */
#include "record.h"

int is_odd(int n);

TRACED int is_even(int n)
{
	if (n == 0)
		return 1;
	spin(10);
	__attribute__((musttail)) return is_odd(n - 1);
}

TRACED int is_odd(int n)
{
	if (n == 0)
		return 0;
	spin(10);
	__attribute__((musttail)) return is_even(n - 1);
}

TRACED int slow_part(int n)
{
	spin(5000);
	return n;
}
TRACED int wrapper(int n)
{
	spin(5);
	__attribute__((musttail)) return slow_part(n);
}

TRACED int main(void)
{
	for (int i = 0; i < 12; i++)
		sink = is_even(i) + wrapper(i);
	return 0;
}
