/* libcurl.h - the system's libcurl, loaded when a request is made.
 *
 * Distributions give its symbols different versions, so a program that links it runs only on its
 * own. This way, too, a route that runs a command works without it. */
#pragma once

#include "base/error.h"

#include <curl/curl.h>

/* Two results for a bad certificate, which libcurl 7.62 renamed and made one. */
#define CURL_WRONG_NAME 51
#define CURL_UNTRUSTED 60

#define EACH_CURL_FUNCTION(F) \
    F(easy_cleanup)           \
    F(easy_getinfo)           \
    F(easy_init) F(easy_perform) F(easy_setopt) F(easy_strerror) F(slist_append) F(slist_free_all)

extern struct libcurl {
#define DECLARE(name) __typeof__(curl_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    EACH_CURL_FUNCTION(DECLARE)
#undef DECLARE
} libcurl;

/* Fill in `libcurl`. */
MUST_CHECK int libcurl_load(struct error *err);
