#include "daemon/http/tls.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/abstract.h>
#include <stdatomic.h>

#include "common/file.h"
#include "common/lock.h"
#include "daemon/http/secret_file.h"

enum {
	MAX_CHAIN_SIZE = 1 << 20
};

struct ts_certificate {
	atomic_uint holders;
	gnutls_certificate_credentials_t credentials;
};

void ts_certificate_release(struct ts_certificate *certificate)
{
	if (!certificate || --certificate->holders)
		return;
	if (certificate->credentials)
		gnutls_certificate_free_credentials(certificate->credentials);
	free(certificate);
}
TS_DEFINE_CLEANUP(struct ts_certificate *, ts_certificate_release)

void ts_tls_deinit(struct ts_tls *tls)
{
	ts_certificate_release(tls->current);
}

static struct ts_error *read_chain(const char *path, struct ts_buffer *text)
{
	ts_cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? ts_error_errno(errno, "cannot open --tls-cert %s", path)
		      : ts_read_all(fd, MAX_CHAIN_SIZE, path, text);
}

static gnutls_datum_t datum_of(const struct ts_buffer *text)
{
	return (gnutls_datum_t){ (unsigned char *)text->data, text->size };
}

struct ts_error *ts_tls_load(struct ts_tls *tls, const char *chain_path, const char *key_path)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer chain_text = { 0 };
	ts_cleanup(ts_secret_file_wipe) struct ts_buffer key_text = { 0 };
	struct ts_error *err;
	if ((err = read_chain(chain_path, &chain_text)) ||
	    (err = ts_secret_file_read("--tls-key", key_path, &key_text)))
		return err;
	ts_cleanup(ts_certificate_releasep) struct ts_certificate *certificate =
		calloc(1, sizeof(*certificate));
	if (!certificate)
		return &ts_enomem;
	certificate->holders = 1;
	if (gnutls_certificate_allocate_credentials(&certificate->credentials) < 0)
		return &ts_enomem;
	gnutls_datum_t chain = datum_of(&chain_text), key = datum_of(&key_text);
	int status = gnutls_certificate_set_x509_key_mem(certificate->credentials, &chain, &key,
							 GNUTLS_X509_FMT_PEM);
	if (status < 0)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "cannot use --tls-cert %s with --tls-key %s (%s); give a "
				       "certificate and its unencrypted key, both as PEM",
				       chain_path, key_path, gnutls_strerror(status));
	TS_HOLD(&tls->lock);
	ts_certificate_release(tls->current);
	tls->current = ts_steal(certificate);
	return NULL;
}

/* The library will not start without a source of certificates. ts_tls_attach() replaces it. */
static int offer_none(__attribute__((unused)) gnutls_session_t session,
		      __attribute__((unused)) const gnutls_datum_t *authorities,
		      __attribute__((unused)) int authority_count,
		      __attribute__((unused)) const gnutls_pk_algorithm_t *algorithms,
		      __attribute__((unused)) int algorithm_count,
		      __attribute__((unused)) gnutls_pcert_st **chain, unsigned *chain_size,
		      __attribute__((unused)) gnutls_privkey_t *key)
{
	*chain_size = 0;
	return -1;
}

const struct MHD_OptionItem *ts_tls_options(void)
{
	static const struct MHD_OptionItem options[] = {
		{ MHD_OPTION_HTTPS_CERT_CALLBACK, 0, (void *)offer_none },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)"NORMAL:-VERS-TLS1.0:-VERS-TLS1.1" },
		{ MHD_OPTION_END, 0, NULL },
	};
	return options;
}

struct ts_certificate *ts_tls_attach(struct ts_tls *tls, struct MHD_Connection *connection)
{
	gnutls_session_t session =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)
			->tls_session;
	TS_HOLD(&tls->lock);
	if (gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, tls->current->credentials) < 0)
		return NULL;
	tls->current->holders++;
	return tls->current;
}
