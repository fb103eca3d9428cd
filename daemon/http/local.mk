libdaemon_a_SOURCES += \
	daemon/http/access.c daemon/http/access.h \
	daemon/http/connections.c daemon/http/connections.h \
	daemon/http/cors.c daemon/http/cors.h \
	daemon/http/endpoint.c \
	daemon/http/exchange.c \
	daemon/http/file_reply.c daemon/http/file_reply.h \
	daemon/http/guesses.c daemon/http/guesses.h \
	daemon/http/internal.h \
	daemon/http/lent_files.c daemon/http/lent_files.h \
	daemon/http/link_route.c \
	daemon/http/links.c daemon/http/links.h \
	daemon/http/listener.c daemon/http/listener.h \
	daemon/http/metrics.c \
	daemon/http/multipart.c daemon/http/multipart.h \
	daemon/http/origin.c daemon/http/origin.h \
	daemon/http/proxies.c daemon/http/proxies.h \
	daemon/http/relay.c daemon/http/relay.h \
	daemon/http/request_body.c daemon/http/request_body.h \
	daemon/http/request_log.c daemon/http/request_log.h \
	daemon/http/response.c daemon/http/response.h \
	daemon/http/router.c daemon/http/router.h \
	daemon/http/routes.c daemon/http/routes.h \
	daemon/http/secret_file.c daemon/http/secret_file.h \
	daemon/http/server.c daemon/http/server.h \
	daemon/http/tls.c daemon/http/tls.h \
	daemon/http/tokens.c daemon/http/tokens.h \
	daemon/http/traffic.c daemon/http/traffic.h
