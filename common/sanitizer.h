/** @file
 * TS_SANITIZED says whether a sanitizer's runtime shares the process, and needs room of its own. */
#ifndef TS_SANITIZER_H
#define TS_SANITIZER_H

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TS_SANITIZED 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define TS_SANITIZED 1
#endif
#endif

#ifndef TS_SANITIZED
#define TS_SANITIZED 0
#endif

#endif
