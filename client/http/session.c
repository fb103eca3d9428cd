#include "client/http/session.h"

#include <stdio.h>
#include <sys/file.h>

#include "client/path.h"
#include "common/digest.h"
#include "common/random.h"

enum {
	SEED_BYTES = 32
};

struct seed {
	char text[(2 * SEED_BYTES) + 1];
};

static char header[sizeof(TS_SESSION_HEADER) + sizeof(struct ts_digest)];

/* Without a file the seed lasts for this run alone, and the next run sends its files again. */
static struct seed load_seed(void)
{
	struct seed seed = { "" };
	const ssize_t size = sizeof(seed.text) - 1;
	ts_cleanup_close int fd = ts_open_cache_file("session");
	if (fd >= 0 && flock(fd, LOCK_EX) == 0 && read(fd, seed.text, size) == size &&
	    strlen(seed.text) == (size_t)size)
		return seed;
	ts_format_random_hex(SEED_BYTES, seed.text);
	if (fd >= 0 && lseek(fd, 0, SEEK_SET) == 0)
		dprintf(fd, "%s\n", seed.text);
	return seed;
}

/* Hashed with the address, so that one daemon cannot pose as this user to another. */
static void set_header(const struct seed *seed, const char *address)
{
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	ts_hasher_field(&hasher, seed->text);
	ts_hasher_field(&hasher, address);
	struct ts_digest digest = ts_hasher_finish(&hasher);
	snprintf(header, sizeof(header), TS_SESSION_HEADER "%s", ts_digest_hex(&digest));
}

void ts_session_resume(const char *address)
{
	if (*header)
		return;
	struct seed seed = load_seed();
	set_header(&seed, address);
}

void ts_session_start_anew(void)
{
	struct seed seed;
	ts_format_random_hex(SEED_BYTES, seed.text);
	set_header(&seed, "");
}

const char *ts_session_header(void)
{
	return *header ? header : NULL;
}
