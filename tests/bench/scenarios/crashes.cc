// Overflows a buffer in a hook that the JVM calls, so that the report has the JVM's own frames.
#include <dlfcn.h>

#include <cstdarg>
#include <cstdio>

// From the JNI specification, so that no JDK has to be installed.
struct Option {
	const char *text;
	void *extra;
};

struct Arguments {
	int version, count;
	Option *options;
	bool ignores_unknown;
};

static int overflow(FILE *, const char *format, va_list)
{
	volatile char *bytes = new char[1];
	return bytes[1] = *format;
}

int main(int, char **argv)
{
	void *jvm = dlopen(argv[1], RTLD_NOW);
	if (!jvm)
		return fprintf(stderr, "%s\n", dlerror());
	Option options[] = { { "vfprintf", (void *)overflow }, { argv[2], nullptr } };
	Arguments arguments = { 0x10008, 2, options, false };
	void *machine, *environment;
	auto create = (int (*)(void **, void **, void *))dlsym(jvm, "JNI_CreateJavaVM");
	return create(&machine, &environment, &arguments);
}
