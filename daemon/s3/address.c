#include "daemon/s3/address.h"

#include <stdio.h>

#include "common/percent.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define ALPHANUMERIC DIGITS LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
	MIN_BUCKET_LENGTH = 3,
	MAX_BUCKET_LENGTH = 63,
	MAX_PREFIX_LENGTH = 200,
	MAX_ENDPOINT_LENGTH = 400
};

static struct ts_text without_end_slashes(const char *string)
{
	struct ts_text text = ts_text_of(string);
	while (text.size && text.data[text.size - 1] == '/')
		text.size--;
	return text;
}

static bool is_plain_folder(struct ts_text folder)
{
	for (size_t i = 0; i < folder.size; i++)
		if (folder.data[i] < ' ' || folder.data[i] > '~')
			return false;
	/* Those would be merged away somewhere between the signature and the store. */
	return folder.size && !ts_text_equal(folder, TS_TEXT(".")) &&
	       !ts_text_equal(folder, TS_TEXT(".."));
}

static struct ts_error *parse_prefix(const char *path, struct ts_s3_address *address)
{
	struct ts_text prefix = without_end_slashes(path);
	bool plain = prefix.size <= MAX_PREFIX_LENGTH;
	for (const char *folder = path; plain && folder < path + prefix.size;) {
		size_t length = strcspn(folder, "/");
		plain = is_plain_folder((struct ts_text){ folder, length });
		folder += length + 1;
	}
	if (!plain)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "--object-store cannot have the prefix '%.*s'; give at most "
				       "%d ASCII characters, without '//', '.' or '..'",
				       TS_TEXT_EXCERPT(prefix), MAX_PREFIX_LENGTH);
	snprintf(address->prefix, sizeof(address->prefix), "%.*s%s", TS_TEXT_ARGS(prefix),
		 prefix.size ? "/" : "");
	return NULL;
}

static void use_amazon(struct ts_text bucket, struct ts_s3_address *address)
{
	const char *domain =
		strncmp(address->region, "cn-", 3) == 0 ? "amazonaws.com.cn" : "amazonaws.com";
	/* Amazon's certificates cover one label, and a host's name has no capitals to tell apart.
	 */
	address->bucket_is_host = strspn(bucket.data, DIGITS LOWER "-") == bucket.size;
	if (address->bucket_is_host)
		snprintf(address->bucket_url, sizeof(address->bucket_url), "https://%.*s.s3.%s.%s",
			 TS_TEXT_ARGS(bucket), address->region, domain);
	else
		snprintf(address->bucket_url, sizeof(address->bucket_url), "https://s3.%s.%s/%.*s",
			 address->region, domain, TS_TEXT_ARGS(bucket));
}

static struct ts_error *use_endpoint(const char *endpoint, struct ts_text bucket,
				     struct ts_s3_address *address)
{
	struct ts_text url = without_end_slashes(endpoint);
	bool is_http = ts_text_starts_with(url, TS_TEXT("http://")) ||
		       ts_text_starts_with(url, TS_TEXT("https://"));
	/* The value is not quoted, since a refused one may hold a password. */
	if (!is_http || url.size > MAX_ENDPOINT_LENGTH ||
	    endpoint[strspn(endpoint, ALPHANUMERIC "-._~:/[]")])
		return ts_error_format(
			TS_ERROR_BAD_OPTION,
			"AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL is not usable; give "
			"http://HOST:PORT or https://HOST, without a user or a query");
	const char *host = strstr(endpoint, "://") + 3;
	address->bucket_is_host =
		ts_text_starts_with(ts_text_of(host), bucket) && host[bucket.size] == '.';
	if (address->bucket_is_host)
		snprintf(address->bucket_url, sizeof(address->bucket_url), "%.*s",
			 TS_TEXT_ARGS(url));
	else
		snprintf(address->bucket_url, sizeof(address->bucket_url), "%.*s/%.*s",
			 TS_TEXT_ARGS(url), TS_TEXT_ARGS(bucket));
	return NULL;
}

struct ts_error *ts_s3_address_parse(const char *location, const char *endpoint, const char *region,
				     struct ts_s3_address *ret)
{
	*ret = (struct ts_s3_address){ 0 };
	const char *name = strncmp(location, "s3://", 5) == 0 ? location + 5 : "";
	struct ts_text bucket = { name, strspn(name, ALPHANUMERIC "-._") };
	const char *path = name + bucket.size;
	if (bucket.size < MIN_BUCKET_LENGTH || bucket.size > MAX_BUCKET_LENGTH ||
	    (*path && *path != '/'))
		return ts_error_format(
			TS_ERROR_BAD_OPTION,
			"--object-store is not usable; give s3://BUCKET/PREFIX, with "
			"a bucket's name of %d to %d letters, digits, dots and dashes",
			MIN_BUCKET_LENGTH, MAX_BUCKET_LENGTH);
	if (!region)
		region = "us-east-1";
	if (strlen(region) >= sizeof(ret->region) || region[strspn(region, ALPHANUMERIC "-_")])
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "AWS_REGION or AWS_DEFAULT_REGION cannot be '%.60s'; give "
				       "one such as eu-west-1",
				       region);
	snprintf(ret->region, sizeof(ret->region), "%s", region);
	struct ts_error *err = parse_prefix(path + (*path == '/'), ret);
	if (err || endpoint)
		return err ? err : use_endpoint(endpoint, bucket, ret);
	use_amazon(bucket, ret);
	return NULL;
}

void ts_s3_address_url(const struct ts_s3_address *address, const char *name, struct ts_buffer *url)
{
	ts_buffer_string(url, address->bucket_url);
	if (name || address->bucket_is_host)
		ts_buffer_char(url, '/');
	if (name) {
		ts_percent_encode(url, address->prefix, TS_SAFE_IN_PATH);
		ts_percent_encode(url, name, TS_SAFE_IN_PATH);
	}
}
