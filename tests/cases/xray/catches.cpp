// serve() catches what parse() throws. Only serve() calls reply(), and both call note().
#include <cstdlib>

#include "record.h"

extern "C" {
TRACED void token()
{
	spin(10);
}

TRACED void note()
{
	spin(10);
}

TRACED void reply()
{
	spin(10);
}

TRACED void parse(int request)
{
	token();
	if (request >= 0)
		throw request;
	note();
}

TRACED void serve(int count)
{
	for (int request = 0; request < count; request++) {
		try {
			parse(request);
		} catch (int) {
			note();
		}
		reply();
	}
#ifdef ENDLESS
	exit(0);
#endif
}
}

UNTRACED int main(int argc, char **)
{
	serve(argc + 2);
}
