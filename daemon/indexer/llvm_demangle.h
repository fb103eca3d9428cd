/** @file
 * LLVM's demangler of C++ names, for callers in C. */
#ifndef TS_INDEXER_LLVM_DEMANGLE_H
#define TS_INDEXER_LLVM_DEMANGLE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Print @p name into @p text, which is @p size bytes from malloc(), and grows by realloc().
 * @return The text, or NULL if @p name is not well formed; @p text is then untouched. */
char *ts_llvm_demangle(const char *name, char *text, size_t size);

#ifdef __cplusplus
}
#endif

#endif
