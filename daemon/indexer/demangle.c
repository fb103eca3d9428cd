#include "daemon/indexer/demangle.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

#ifdef HAVE_LIBIBERTY_DEMANGLE_H
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#include "common/parallel.h"
#include "daemon/indexer/llvm_demangle.h"

enum {
	/* One byte of a name can open a level of recursion, and no level takes more than this. */
	STACK_PER_BYTE = 1024,
	/* Back-references let a short name double its output again and again. */
	MAX_GROWTH = 512,
	TICK_MICROSECONDS = 50000,
	MAX_TICKS = 4,
};

/* The libraries cannot be told to stop, so an attempt that goes too far is left by a jump. */
struct attempt {
	char *name;
	struct ts_buffer *out;
	size_t limit;
	sigjmp_buf escape;
	volatile sig_atomic_t ticks, allocating;
	char *volatile text; /* What LLVM's demangler prints into, or D's returns. */
	bool succeeded;
};

static _Thread_local struct attempt *volatile running;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): not our names.
__attribute__((weak)) void __lsan_disable(void);
__attribute__((weak)) void __lsan_enable(void);
void *__real_realloc(void *memory, size_t size);
void *__wrap_realloc(void *memory, size_t size);
void *__real_xmalloc(size_t size);
void *__wrap_xmalloc(size_t size);
void __real_free(void *memory);
void __wrap_free(void *memory);

/* Growing its output is the only call that LLVM's demangler makes while it prints. */
void *__wrap_realloc(void *memory, size_t size)
{
	struct attempt *attempt = running;
	if (!attempt)
		return __real_realloc(memory, size);
	bool is_text = memory && memory == attempt->text;
	/* It asks for twice the room that it had. */
	if ((is_text || attempt->name[1] == 'D') && size / 2 > attempt->limit)
		siglongjmp(attempt->escape, 1);
	attempt->allocating = true;
	void *grown = __real_realloc(memory, size);
	if (is_text && grown)
		attempt->text = grown;
	attempt->allocating = false;
	return grown;
}

/* D's demangler also allocates and frees all along. */
void *__wrap_xmalloc(size_t size)
{
	struct attempt *attempt = running;
	if (attempt)
		attempt->allocating = true;
	void *memory = __real_xmalloc(size);
	if (attempt)
		attempt->allocating = false;
	return memory;
}

void __wrap_free(void *memory)
{
	struct attempt *attempt = running;
	if (attempt)
		attempt->allocating = true;
	__real_free(memory);
	if (attempt)
		attempt->allocating = false;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* Empty parameter packs can take exponential time and print nothing. LLVM's parsing is linear and
 * long over by the last tick, so the jump never leaves the allocator. */
static void on_tick(int number)
{
	(void)number;
	struct attempt *attempt = running;
	if (attempt && ++attempt->ticks >= MAX_TICKS && !attempt->allocating)
		siglongjmp(attempt->escape, 1);
}

/* The signal goes to whichever thread is using the processor. */
static void start_ticking(void)
{
	struct sigaction action = { .sa_handler = on_tick, .sa_flags = SA_RESTART | SA_NODEFER };
	struct timeval tick = { .tv_usec = TICK_MICROSECONDS };
	if (sigaction(SIGVTALRM, &action, NULL) == 0)
		setitimer(ITIMER_VIRTUAL, &(struct itimerval){ tick, tick }, NULL);
}

static void collect(const char *bytes, size_t size, void *context)
{
	struct attempt *attempt = context;
	if (attempt->out->size + size > attempt->limit)
		siglongjmp(attempt->escape, 1);
	ts_buffer_append(attempt->out, bytes, size);
}

/* libiberty refuses a name that has a suffix, such as `.llvm.7`, so @p dot, which may be NULL,
 * ends the name for the while. */
static bool demangle_before(struct attempt *attempt, char *dot,
			    bool (*demangle)(struct attempt *attempt))
{
	if (dot)
		*dot = '\0';
	bool succeeded = demangle(attempt);
	if (dot)
		*dot = '.';
	if (!succeeded)
		attempt->out->size = 0;
	else if (dot)
		ts_buffer_format(attempt->out, " (%s)", dot);
	return succeeded;
}

static bool demangle_rust(struct attempt *attempt)
{
	return rust_demangle_callback(attempt->name, 0, collect, attempt);
}

static bool demangle_d(struct attempt *attempt)
{
	if (!(attempt->text = dlang_demangle(attempt->name, DMGL_DLANG)))
		return false;
	collect(attempt->text, strlen(attempt->text), attempt);
	return true;
}

/* A name in Rust's first scheme is also one of C++, whose last part is a hash. Returns what follows
 * that, or NULL. */
static char *end_of_legacy_rust(char *name)
{
	const size_t digits = 16;
	for (char *hash = name; name[2] == 'N' && (hash = strstr(hash, "17h"));) {
		hash += strlen("17h");
		if (strspn(hash, "0123456789abcdef") == digits && hash[digits] == 'E' &&
		    (!hash[digits + 1] || hash[digits + 1] == '.'))
			return hash + digits + 1;
	}
	return NULL;
}

static bool demangle_itanium(struct attempt *attempt)
{
#ifdef HAVE_LLVM_DEMANGLER
	size_t size = 1000;
	if (!(attempt->text = malloc(size)) ||
	    !ts_llvm_demangle(attempt->name, attempt->text, size))
		return false;
	collect(attempt->text, strlen(attempt->text), attempt);
	return true;
#else
	return cplus_demangle_v3_callback(attempt->name, DMGL_PARAMS | DMGL_ANSI | DMGL_VERBOSE,
					  collect, attempt);
#endif
}

static bool demangle_any(struct attempt *attempt)
{
	char *name = attempt->name;
	if (name[1] != 'Z')
		return demangle_before(attempt, strchr(name, '.'),
				       name[1] == 'R' ? demangle_rust : demangle_d);
	char *end = end_of_legacy_rust(name);
	return (end && demangle_before(attempt, *end ? end : NULL, demangle_rust)) ||
	       demangle_itanium(attempt);
}

static void *run_attempt(void *argument)
{
	struct attempt *attempt = argument;
	/* A jump loses the parser's memory, which the length of the name bounds. */
	if (__lsan_disable)
		__lsan_disable();
	if (!sigsetjmp(attempt->escape, 0)) {
		running = attempt;
		attempt->succeeded = demangle_any(attempt);
	}
	running = NULL;
	if (__lsan_enable)
		__lsan_enable();
	free(attempt->text);
	return NULL;
}

/* One at a time, since the stack of a very long name takes much address space. */
static void run_long_attempt(struct attempt *attempt, size_t stack_size)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	pthread_mutex_lock(&lock);
	ts_run_on_stack(stack_size, run_attempt, attempt);
	pthread_mutex_unlock(&lock);
}

bool ts_demangle(struct ts_text name, struct ts_buffer *out)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (!ts_is_mangled(name) || name.size > TS_MAX_MANGLED_SIZE)
		return false;
	pthread_once(&once, start_ticking);
	const char *tail = memchr(name.data, '@', name.size);
	size_t size = tail ? (size_t)(tail - name.data) : name.size;
	ts_cleanup_free char *mangled = strndup(name.data, size);
	if (!mangled)
		return false;

	struct attempt attempt = { .name = mangled, .out = out, .limit = size * MAX_GROWTH };
	if (attempt.limit > TS_MAX_DEMANGLED_SIZE)
		attempt.limit = TS_MAX_DEMANGLED_SIZE;
	out->size = 0;
	if (size * STACK_PER_BYTE <= TS_THREAD_STACK_SIZE / 2)
		run_attempt(&attempt);
	else
		run_long_attempt(&attempt, 2 * size * STACK_PER_BYTE);
	ts_buffer_text(out, ts_text_skip(name, size));
	return attempt.succeeded && out->size && !out->failed;
}
