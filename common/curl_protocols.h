/** @file
 * Arguments of curl_easy_setopt() that allow HTTP and HTTPS alone. libcurl 7.85 brought new options
 * for that, and deprecated the old ones. */
#ifndef TS_CURL_PROTOCOLS_H
#define TS_CURL_PROTOCOLS_H

#include <curl/curl.h>

#if CURL_AT_LEAST_VERSION(7, 85, 0)
#define TS_CURL_PROTOCOLS CURLOPT_PROTOCOLS_STR
#define TS_CURL_REDIRECT_PROTOCOLS CURLOPT_REDIR_PROTOCOLS_STR
#define TS_CURL_HTTP_ONLY "http,https"
#else
#define TS_CURL_PROTOCOLS CURLOPT_PROTOCOLS
#define TS_CURL_REDIRECT_PROTOCOLS CURLOPT_REDIR_PROTOCOLS
#define TS_CURL_HTTP_ONLY ((long)(CURLPROTO_HTTP | CURLPROTO_HTTPS))
#endif

#endif
