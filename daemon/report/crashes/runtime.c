#include "daemon/report/crashes/runtime.h"

#include "common/cleanup.h"
#include "common/scan.h"
#include "daemon/report/crashes/plain_name.h"

/* Each list has words with spaces between them. A `*` at either end stands for anything. */

static const char fatal_functions[] =
	"abort raise gsignal pthread_kill __pthread_kill* __GI_abort __GI_raise __assert_fail* "
	"__asan_report* __ubsan_handle* __msan_warning* std::terminate core::panicking::* "
	"runtime.gopanic runtime.throw runtime.dieFromSignal google::LogMessageFatal::* "
	"llvm::report_fatal_error ceph::__ceph_assert* ceph::__ceph_abort* report_vm_error "
	"kasan_report asm_exc_*";

/* The signal may be held back until it is unblocked. */
static const char signalling_functions[] = "kill __kill __GI_kill __GI___kill tgkill __tgkill "
					   "__GI___tgkill syscall sigqueue __sigqueue "
					   "*sigprocmask *pthread_sigmask";

/* In any scope. Only whole names, since a test of such a function is often called after it. */
static const char giving_up_functions[] =
	"die panic Panic fatal Fatal fatal_error FatalError assert_fail assert_failed AssertFailed "
	"assertion_failed AssertionFailed check_failed CheckFailed Py_FatalError _Py_FatalError* "
	"_PyObject_AssertFailed _serverAssert* _serverPanic ExceptionalCondition errfinish "
	"V8_Fatal "
	"fancy_abort rb_bug";

/* A static program has these in its own file, and a sanitizer has copies of libc's. */
static const char *const functions[] = {
	/* Names that are reserved for the implementation */
	"__* _start _init _fini _exit _IO_* _int_* _dl_* _Unwind_* _gfortran_* _d_* _rt0_*",
	/* libc */
	"start_thread clone clone3 thread_start exit malloc calloc realloc "
	"reallocarray free cfree aligned_alloc memalign posix_memalign malloc_printerr "
	"malloc_consolidate munmap_chunk unlink_chunk* sysmalloc tcache_* memchr memcmp memcpy "
	"memmem memmove mempcpy memrchr memset bcmp bcopy bzero stpcpy stpncpy strcasecmp strcat "
	"strchr strcmp strcpy strcspn strdup strlen strncasecmp strncat strncmp strncpy strndup "
	"strnlen strpbrk strrchr strspn strstr strtok strtok_r strtod strtol strtoll strtoul "
	"strtoull atoi atol wcscpy wcslen wmemcpy printf fprintf sprintf snprintf asprintf vprintf "
	"vfprintf vsprintf vsnprintf vasprintf scanf fscanf sscanf puts fputs fgets fread fwrite "
	"fclose fflush read write qsort qsort_r msort_with_tmp bsearch pthread_mutex_*",
	/* Sanitizers and fuzzers */
	"printf_common scanf_common *InterceptorCommon QuickCheckForUnpoisonedRegion "
	"asan_thread_start fuzzer::*",
	/* C++, Rust and Go. A program in C++ may have a namespace `core` of its own. */
	"std::* rust_panic rust_begin_unwind core::cell::* core::fmt::* core::iter::* core::ops::* "
	"core::option::* core::ptr::* core::result::* core::slice::* core::str::* alloc::alloc::* "
	"alloc::boxed::* alloc::raw_vec::* alloc::vec::* runtime.*",
	/* What prints a stack */
	"*backtrace* *Backtrace* *BackTrace* *stacktrace* *StackTrace* *stack_trace* print_trace "
	"print_stack dump_stack* show_stack show_regs *FailureSignalHandler llvm::sys::*",
	/* Libraries that check conditions */
	"google::LogMessage* google::logging_fail *log_internal::* *raw_logging_internal::* "
	"boost::throw_exception boost::assertion_failed* llvm::llvm_unreachable_internal "
	"g_assertion_message* g_log g_logv g_log_structured* qAbort qt_assert* "
	"QMessageLogger::fatal VMError::* os::abort report_fatal",
	/* Linux, ESP-IDF and Zephyr */
	"report_bug warn_slowpath_* kasan_* entry_SYSCALL_* do_syscall_64 ret_from_fork* "
	"panic_abort esp_system_abort vPortTaskWrapper z_thread_entry assert_post_action",
};

/* Compilers make these of the program's own functions. */
static const char generated_functions[] = "*_MOD_* __pyx_* __device_stub_*";

static const char modules[] =
	"libc.so* libc-* libc.musl* ld-* ld.so* libpthread* libm.so* libm-* libdl* librt.so* "
	"libstdc++* libc++* libgcc_s* libunwind* libgfortran* libgomp* libgphobos* libstd-* "
	"libasan* libhwasan* liblsan* libtsan* libubsan* libclang_rt.* libjemalloc* libtcmalloc* "
	"libmimalloc* libSegFault* libglog* libboost_stacktrace* vgpreload_* linux-vdso* "
	"linux-gate* [vdso]";

static const char sources[] =
	"*/compiler-rt/* compiler-rt/* */libsanitizer/* */include/c++/* /rustc/*";

static bool matches(struct ts_text text, struct ts_text word)
{
	bool ends_freely = ts_text_cut_suffix(&word, TS_TEXT("*"));
	if (!ts_scan(&word, TS_TEXT("*")))
		return ends_freely ? ts_text_starts_with(text, word) : ts_text_equal(text, word);
	if (ends_freely)
		return ts_text_find(text, word);
	return ts_text_equal(text, word) || ts_text_cut_suffix(&text, word);
}

static bool is_listed(struct ts_text text, const char *list)
{
	for (struct ts_text rest = ts_text_of(list); rest.size;)
		if (matches(text, ts_text_next_word(&rest)))
			return true;
	return false;
}

enum ts_runtime_role ts_runtime_role_of(struct ts_text function)
{
	if (is_listed(function, fatal_functions))
		return TS_RUNTIME_FATAL;
	if (is_listed(function, signalling_functions))
		return TS_RUNTIME_SIGNALS;
	if (is_listed(ts_without_scope(function), giving_up_functions))
		return TS_RUNTIME_GIVES_UP;
	if (is_listed(function, generated_functions))
		return TS_NOT_RUNTIME;
	bool is_runtime = ts_text_starts_with(function, TS_TEXT("operator new")) ||
			  ts_text_starts_with(function, TS_TEXT("operator delete"));
	for (size_t i = 0; i < TS_ARRAY_SIZE(functions) && !is_runtime; i++)
		is_runtime = is_listed(function, functions[i]);
	return is_runtime ? TS_RUNTIME : TS_NOT_RUNTIME;
}

bool ts_is_runtime_module(struct ts_text path)
{
	return is_listed(ts_text_base_name(path), modules);
}

bool ts_is_runtime_source(struct ts_text path)
{
	return is_listed(path, sources);
}
