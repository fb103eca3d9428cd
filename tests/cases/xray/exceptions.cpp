// Three of six attempts throw, and each throw unwinds two calls.
#include "record.h"

TRACED void throw_if_odd(int number)
{
	spin(10);
	if (number % 2)
		throw number;
}

TRACED void relay(int number)
{
	throw_if_odd(number);
	spin(10);
}

TRACED void attempt(int number)
{
	try {
		relay(number);
	} catch (int) {
		spin(10);
	}
}

UNTRACED int main()
{
	for (int number = 0; number < 6; number++)
		attempt(number);
}
