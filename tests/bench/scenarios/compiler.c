/* A compiler made of LLVM's own archives. With TARGETS it optimizes a function and makes machine
 * code of it. Without, it only reads and prints the function, and so links a small part of LLVM. */
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

static const char source[] = "define i32 @twice(i32 %n) {\n"
			     "  %sum = add i32 %n, %n\n"
			     "  ret i32 %sum\n"
			     "}\n";

int main(void)
{
	LLVMModuleRef module;
	char *error;
	LLVMMemoryBufferRef text =
		LLVMCreateMemoryBufferWithMemoryRange(source, sizeof(source) - 1, "source", 1);
	if (LLVMParseIRInContext(LLVMContextCreate(), text, &module, &error))
		return 1;
#ifdef TARGETS
	LLVMInitializeAllTargetInfos();
	LLVMInitializeAllTargets();
	LLVMInitializeAllTargetMCs();
	LLVMInitializeAllAsmPrinters();
	LLVMTargetRef target;
	const char *triple = "x86_64-linux-gnu";
	if (LLVMGetTargetFromTriple(triple, &target, &error))
		return 1;
	LLVMTargetMachineRef machine =
		LLVMCreateTargetMachine(target, triple, "", "", LLVMCodeGenLevelDefault,
					LLVMRelocDefault, LLVMCodeModelDefault);
	if (LLVMRunPasses(module, "default<O2>", machine, LLVMCreatePassBuilderOptions()) ||
	    LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile, &error, &text))
		return 1;
#endif
	return !LLVMPrintModuleToString(module);
}
