#include "daemon/indexer/llvm_demangle.h"

#include <llvm/Demangle/Demangle.h>

/* Unlike llvm::itaniumDemangle(), this class is the same in every version of LLVM. */
char *ts_llvm_demangle(const char *name, char *text, size_t size)
{
	llvm::ItaniumPartialDemangler demangler;
	const bool failed = demangler.partialDemangle(name);
	return failed ? nullptr : demangler.finishDemangle(text, &size);
}
