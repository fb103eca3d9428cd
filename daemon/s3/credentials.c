#include "daemon/s3/credentials.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <strings.h>

#include "common/decoder.h"
#include "common/file.h"
#include "common/scan.h"

enum {
	MAX_FILE_SIZE = 1 << 20
};

/* The file has the names of the variables, in either case. */
static const struct field {
	const char *name;
	size_t offset, size;
} fields[] = {
	{ "AWS_ACCESS_KEY_ID", offsetof(struct ts_s3_credentials, access_key), TS_S3_KEY_SIZE },
	{ "AWS_SECRET_ACCESS_KEY", offsetof(struct ts_s3_credentials, secret_key), TS_S3_KEY_SIZE },
	{ "AWS_SESSION_TOKEN", offsetof(struct ts_s3_credentials, session_token),
	  TS_S3_TOKEN_SIZE },
};

const char *ts_s3_variable(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? value : NULL;
}

static struct ts_error *set_field(struct ts_s3_credentials *credentials, const struct field *field,
				  struct ts_text value)
{
	if (value.size >= field->size)
		return ts_error_format(TS_ERROR_BAD_OPTION, "%s is longer than %zu bytes",
				       field->name, field->size - 1);
	char *bytes = memset((char *)credentials + field->offset, 0, field->size);
	for (size_t i = 0; i < value.size; i++) {
		if (value.data[i] <= ' ' || value.data[i] > '~')
			return ts_error_format(
				TS_ERROR_BAD_OPTION,
				"%s holds a blank, a line end or a character that is "
				"not ASCII; remove it",
				field->name);
		bytes[i] = value.data[i];
	}
	return NULL;
}

static struct ts_error *read_environment(struct ts_s3_credentials *credentials)
{
	struct ts_error *err = NULL;
	for (size_t i = 0; !err && i < TS_ARRAY_SIZE(fields); i++)
		err = set_field(credentials, &fields[i], ts_text_of(getenv(fields[i].name)));
	if (!err && !*credentials->secret_key)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "--object-store needs AWS_SECRET_ACCESS_KEY in the "
				       "environment, since AWS_ACCESS_KEY_ID is set");
	return err;
}

/* A comment names no field, and neither do the settings of other programs. */
static struct ts_error *read_setting(const char *line, struct ts_s3_credentials *credentials)
{
	size_t length = strcspn(line, "=:");
	struct ts_text name = ts_text_trim((struct ts_text){ line, length });
	for (size_t i = 0; line[length] && i < TS_ARRAY_SIZE(fields); i++)
		if (ts_text_is_word(name, fields[i].name))
			return set_field(credentials, &fields[i],
					 ts_text_trim(ts_text_of(line + length + 1)));
	return NULL;
}

/* inih would cut a session token: outside Debian, its lines end after 200 bytes. */
static struct ts_error *read_profile(struct ts_buffer *text, const char *profile,
				     struct ts_s3_credentials *credentials)
{
	struct ts_text rest = ts_buffer_view(text);
	bool in_profile = false;
	for (size_t number = 1; rest.size; number++) {
		char *line = text->data + text->size - rest.size;
		line[ts_text_next_line(&rest).size] = '\0';
		line += strspn(line, " \t");
		struct ts_error *err;
		if (*line == '[') {
			struct ts_text section = { line + 1, strcspn(line + 1, "]") };
			in_profile = ts_text_equal(ts_text_trim(section), ts_text_of(profile));
		} else if (in_profile && (err = read_setting(line, credentials))) {
			return ts_error_prefix(err, "line %zu", number);
		}
	}
	if (*credentials->access_key && *credentials->secret_key)
		return NULL;
	return ts_error_format(
		TS_ERROR_BAD_OPTION, "there is no %s under [%.60s]",
		*credentials->access_key ? "aws_secret_access_key" : "aws_access_key_id", profile);
}

static struct ts_error *read_file(const char *path, struct ts_s3_credentials *credentials)
{
	ts_cleanup_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return ts_error_errno(errno, "cannot open it");
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	struct ts_error *err = ts_read_all(fd, MAX_FILE_SIZE, "it", &text);
	if (err || (err = ts_decode_file(&text)) || !ts_buffer_c_string(&text))
		return err ? err : &ts_enomem;
	const char *profile = ts_s3_variable("AWS_PROFILE");
	return read_profile(&text, profile ? profile : "default", credentials);
}

struct ts_error *ts_s3_credentials_read(struct ts_s3_credentials *ret)
{
	memset(ret, 0, sizeof(*ret));
	if (ts_s3_variable("AWS_ACCESS_KEY_ID"))
		return read_environment(ret);
	const char *named = ts_s3_variable("AWS_SHARED_CREDENTIALS_FILE");
	const char *home = ts_s3_variable("HOME");
	ts_cleanup(ts_buffer_deinit) struct ts_buffer path = { 0 };
	if (named)
		ts_buffer_string(&path, named);
	else
		ts_buffer_format(&path, "%s/.aws/credentials", home ? home : "");
	if (!ts_buffer_c_string(&path))
		return &ts_enomem;
	ts_cleanup_error struct ts_error *err = read_file(path.data, ret);
	if (!err)
		return NULL;
	return ts_error_format(TS_ERROR_BAD_OPTION,
			       "--object-store needs AWS_ACCESS_KEY_ID in the environment, or "
			       "credentials in %s: %s",
			       path.data, err->message);
}
