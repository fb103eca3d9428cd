#include "tests/fuzz/fuzz.h"

#include <elf.h>
#include <sanitizer/common_interface_defs.h>
#include <stdio.h>
#include <sys/mman.h>

#include "common/file.h"
#include "daemon/index/format.h"

enum {
	MAX_WINDOW = 48,
	RESIZE_ONE_IN = 16,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	ts_fuzz((struct ts_text){ (const char *)data, size });
	return 0;
}

static bool is_full_of_offsets(const uint8_t *data, size_t size)
{
	const uint64_t magic = TS_FORMAT_MAGIC;
	return size > MAX_WINDOW &&
	       (memcmp(data, ELFMAG, SELFMAG) == 0 ||
		memcmp(data + size - sizeof(magic), &magic, sizeof(magic)) == 0);
}

/* One inserted byte ruins all the offsets of an ELF file or an index, so those are mostly changed
 * in place. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
	if (!is_full_of_offsets(data, size) || rand_r(&seed) % RESIZE_ONE_IN == 0)
		return LLVMFuzzerMutate(data, size, max_size);
	size_t window = 1 + rand_r(&seed) % MAX_WINDOW;
	LLVMFuzzerMutate(data + rand_r(&seed) % (size - window + 1), window, window);
	return size;
}

void ts_fuzz_fail(const char *file, int line, const char *promise)
{
	/* Not to stderr, which a run closes to be rid of the parsers' warnings. */
	char message[1024];
	snprintf(message, sizeof(message), "%s:%d: broken promise: %s", file, line, promise);
	__sanitizer_report_error_summary(message);
	abort();
}

void ts_fuzz_succeeds(struct ts_error *err)
{
	if (err)
		ts_fuzz_fail(__FILE__, __LINE__, err->message);
}

bool ts_fuzz_refused(struct ts_error *err)
{
	if (!err)
		return false;
	if (ts_error_code_status(err->code) >= 500)
		ts_fuzz_succeeds(err);
	TS_REQUIRE(*err->message);
	ts_error_destroy(err);
	return true;
}

int ts_fuzz_file(struct ts_text bytes)
{
	int fd = memfd_create("fuzz", MFD_CLOEXEC);
	TS_REQUIRE(fd >= 0);
	TS_REQUIRE(pwrite(fd, bytes.data, bytes.size, 0) == (ssize_t)bytes.size);
	return fd;
}

void ts_fuzz_read_file(int fd, struct ts_buffer *out)
{
	TS_REQUIRE(lseek(fd, 0, SEEK_SET) == 0);
	ts_fuzz_succeeds(ts_read_all(fd, INT32_MAX, "the output", out));
}

struct ts_text ts_fuzz_take(struct ts_text *rest, struct ts_text separator)
{
	const char *found =
		rest->size ? memmem(rest->data, rest->size, separator.data, separator.size) : NULL;
	struct ts_text taken = { rest->data, found ? (size_t)(found - rest->data) : rest->size };
	*rest = ts_text_skip(*rest, taken.size + (found ? separator.size : 0));
	return taken;
}

bool ts_fuzz_skip(struct ts_text *text, struct ts_text prefix)
{
	if (!ts_text_starts_with(*text, prefix))
		return false;
	*text = ts_text_skip(*text, prefix.size);
	return true;
}

/* Tracing these comparisons would take most of a run's time, and teach the fuzzer nothing. */
__attribute__((no_sanitize("coverage"))) bool ts_fuzz_is_one_line(struct ts_text text)
{
	bool is_safe = true;
	for (size_t i = 0; i < text.size; i++)
		is_safe &= (unsigned char)text.data[i] >= ' ';
	return is_safe;
}
