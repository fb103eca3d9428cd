libdaemon_a_SOURCES += \
	daemon/job/artifacts.c \
	daemon/job/attempts.c daemon/job/attempts.h \
	daemon/job/binaries.c daemon/job/binaries.h \
	daemon/job/binding.c daemon/job/binding.h \
	daemon/job/cleanup.c \
	daemon/job/coverage.c daemon/job/coverage.h \
	daemon/job/crashes.c \
	daemon/job/fdata.c \
	daemon/job/frame_patterns.c daemon/job/frame_patterns.h \
	daemon/job/holds.c \
	daemon/job/jobs.h \
	daemon/job/json_body.c daemon/job/json_body.h \
	daemon/job/limiter.c daemon/job/limiter.h \
	daemon/job/lists.c \
	daemon/job/log_answers.c daemon/job/log_answers.h \
	daemon/job/log_cuts.c daemon/job/log_cuts.h \
	daemon/job/log_placing.c daemon/job/log_placing.h \
	daemon/job/log_symbols.c daemon/job/log_symbols.h \
	daemon/job/module.c daemon/job/module.h \
	daemon/job/naming.c daemon/job/naming.h \
	daemon/job/options.c daemon/job/options.h \
	daemon/job/page.c \
	daemon/job/publishing.c daemon/job/publishing.h \
	daemon/job/reply_cache.c daemon/job/reply_cache.h \
	daemon/job/request.c daemon/job/request.h \
	daemon/job/sample_cut.c daemon/job/sample_cut.h \
	daemon/job/status.c \
	daemon/job/stored_files.c daemon/job/stored_files.h \
	daemon/job/symbols.c \
	daemon/job/trace_cache.c daemon/job/trace_cache.h \
	daemon/job/trace_job.c daemon/job/trace_job.h \
	daemon/job/trace_modules.c daemon/job/trace_modules.h \
	daemon/job/trace_notes.c daemon/job/trace_notes.h \
	daemon/job/traces.c daemon/job/traces.h \
	daemon/job/unwinding.c daemon/job/unwinding.h \
	daemon/job/wants.h \
	daemon/job/writers.c daemon/job/writers.h \
	daemon/job/lookup/address_lists.c daemon/job/lookup/address_lists.h \
	daemon/job/lookup/lookup.c \
	daemon/job/lookup/mozilla.c \
	daemon/job/lookup/mozilla_request.c daemon/job/lookup/mozilla_request.h \
	daemon/job/lookup/slices.c daemon/job/lookup/slices.h \
	daemon/job/lookup/symbol_addresses.c daemon/job/lookup/symbol_addresses.h \
	daemon/job/order/bolt_profile.c \
	daemon/job/order/order_check.c \
	daemon/job/order/order_job.c daemon/job/order/order_job.h \
	daemon/job/order/order_pages.c \
	daemon/job/order/ordered_module.c daemon/job/order/ordered_module.h \
	daemon/job/order/orderfile.c \
	daemon/job/symbolize/log_excerpt.c \
	daemon/job/symbolize/log_survey.c \
	daemon/job/symbolize/symbolize.c \
	daemon/job/tree/baseline.c daemon/job/tree/baseline.h \
	daemon/job/tree/tree.c \
	daemon/job/tree/tree_cache.c daemon/job/tree/tree_cache.h \
	daemon/job/tree/tree_job.c daemon/job/tree/tree_job.h \
	daemon/job/verify/calls.c \
	daemon/job/verify/code.c daemon/job/verify/code.h \
	daemon/job/verify/conclusion.c daemon/job/verify/conclusion.h \
	daemon/job/verify/frames.c daemon/job/verify/frames.h \
	daemon/job/verify/samples.c \
	daemon/job/verify/stacks.c \
	daemon/job/verify/verify.h \
	daemon/job/verify/xray.c \
	daemon/job/xray/callers.c daemon/job/xray/callers.h \
	daemon/job/xray/cut.c daemon/job/xray/cut.h \
	daemon/job/xray/xray.c \
	daemon/job/xray/xray_ids.c daemon/job/xray/xray_ids.h
