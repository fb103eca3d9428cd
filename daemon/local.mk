# Everything but main(), so that unit tests can link it.
noinst_LIBRARIES += libdaemon.a
libdaemon_a_SOURCES = \
	daemon/defaults.c daemon/defaults.h \
	daemon/machine.c daemon/machine.h \
	daemon/http/access.c daemon/http/access.h \
	daemon/http/connections.c daemon/http/connections.h \
	daemon/http/cors.c daemon/http/cors.h \
	daemon/http/endpoint.c \
	daemon/http/exchange.c \
	daemon/http/file_reply.c daemon/http/file_reply.h \
	daemon/http/guesses.c daemon/http/guesses.h \
	daemon/http/internal.h \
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
	daemon/http/routes.c daemon/http/routes.h \
	daemon/http/secret_file.c daemon/http/secret_file.h \
	daemon/http/server.c daemon/http/server.h \
	daemon/http/tls.c daemon/http/tls.h \
	daemon/http/tokens.c daemon/http/tokens.h \
	daemon/http/traffic.c daemon/http/traffic.h \
	daemon/job/artifacts.c \
	daemon/job/attempts.c daemon/job/attempts.h \
	daemon/job/binaries.c \
	daemon/job/binding.c daemon/job/binding.h \
	daemon/job/fdata.c \
	daemon/job/holds.c \
	daemon/job/jobs.h \
	daemon/job/json_weight.c daemon/job/json_weight.h \
	daemon/job/log_symbols.c daemon/job/log_symbols.h \
	daemon/job/module.c daemon/job/module.h \
	daemon/job/options.c daemon/job/options.h \
	daemon/job/page.c \
	daemon/job/publishing.c daemon/job/publishing.h \
	daemon/job/reply_cache.c daemon/job/reply_cache.h \
	daemon/job/request.c daemon/job/request.h \
	daemon/job/shares.c daemon/job/shares.h \
	daemon/job/status.c \
	daemon/job/stored_files.c daemon/job/stored_files.h \
	daemon/job/symbols.c \
	daemon/job/trace_job.c daemon/job/trace_job.h \
	daemon/job/trace_list.c \
	daemon/job/trace_modules.c daemon/job/trace_modules.h \
	daemon/job/trace_shelf.c daemon/job/trace_shelf.h \
	daemon/job/traces.c daemon/job/traces.h \
	daemon/job/lookup/address_lists.c daemon/job/lookup/address_lists.h \
	daemon/job/lookup/lookup.c \
	daemon/job/lookup/mozilla.c \
	daemon/job/lookup/mozilla_request.c daemon/job/lookup/mozilla_request.h \
	daemon/job/lookup/slices.c daemon/job/lookup/slices.h \
	daemon/job/order/order_check.c \
	daemon/job/order/order_job.c daemon/job/order/order_job.h \
	daemon/job/order/order_pages.c \
	daemon/job/order/ordered_module.c daemon/job/order/ordered_module.h \
	daemon/job/order/orderfile.c \
	daemon/job/symbolize/dialects.c daemon/job/symbolize/dialects.h \
	daemon/job/symbolize/log_answers.c daemon/job/symbolize/log_answers.h \
	daemon/job/symbolize/log_survey.c \
	daemon/job/symbolize/symbolize.c \
	daemon/job/tree/tree.c \
	daemon/job/tree/tree_cache.c daemon/job/tree/tree_cache.h \
	daemon/job/tree/tree_job.c daemon/job/tree/tree_job.h \
	daemon/job/verify/calls.c \
	daemon/job/verify/code.c daemon/job/verify/code.h \
	daemon/job/verify/conclusion.c daemon/job/verify/conclusion.h \
	daemon/job/verify/frames.c daemon/job/verify/frames.h \
	daemon/job/verify/stacks.c \
	daemon/job/verify/verify.h \
	daemon/job/verify/xray.c \
	daemon/job/xray/xray.c \
	daemon/job/xray/xray_ids.c daemon/job/xray/xray_ids.h \
	daemon/job/xray/xray_source.c daemon/job/xray/xray_source.h \
	daemon/job/xray/xray_statistics.c daemon/job/xray/xray_statistics.h \
	daemon/report/bolt_names.c daemon/report/bolt_names.h \
	daemon/report/calls.c daemon/report/calls.h \
	daemon/report/calls_folded.c \
	daemon/report/calls_list.c \
	daemon/report/covering.c daemon/report/covering.h \
	daemon/report/extents.c daemon/report/extents.h \
	daemon/report/fdata.c daemon/report/fdata.h \
	daemon/report/folded.c daemon/report/folded.h \
	daemon/report/frames.c daemon/report/frames.h \
	daemon/report/ftrace_py.c \
	daemon/report/log/log.h \
	daemon/report/log/stacks.c \
	daemon/report/log/text.c \
	daemon/report/order/formats.c daemon/report/order/formats.h \
	daemon/report/order/functions.c daemon/report/order/functions.h \
	daemon/report/order/merge.c daemon/report/order/merge.h \
	daemon/report/order/page_map.c daemon/report/order/page_map.h \
	daemon/report/order/pages.c daemon/report/order/pages.h \
	daemon/report/order/runs.c daemon/report/order/runs.h \
	daemon/report/patterns.c daemon/report/patterns.h \
	daemon/report/scripts.h \
	daemon/report/sites.c daemon/report/sites.h \
	daemon/report/symbolizer.c daemon/report/symbolizer.h \
	daemon/report/symbolize_py.c \
	daemon/report/symbols.c daemon/report/symbols.h \
	daemon/report/symbols_select.c \
	daemon/report/xray/convert.h \
	daemon/report/xray/optrack.c \
	daemon/report/xray/pieces.c daemon/report/xray/pieces.h \
	daemon/report/xray/records.c \
	daemon/report/xray/trace_events.c \
	daemon/report/tree/build.c daemon/report/tree/build.h \
	daemon/report/tree/queries.c daemon/report/tree/queries.h \
	daemon/report/tree/timings.c daemon/report/tree/timings.h \
	daemon/report/tree/tree.c daemon/report/tree/tree.h \
	daemon/report/xray/account.c \
	daemon/report/xray/compare.c \
	daemon/report/xray/figures.c daemon/report/xray/figures.h \
	daemon/report/xray/latencies.c daemon/report/xray/latencies.h \
	daemon/report/xray/ranks.c daemon/report/xray/ranks.h \
	daemon/report/xray/slowest.c \
	daemon/report/xray/source.h \
	daemon/report/xray/stacks.c \
	daemon/report/xray/statistics.h \
	daemon/resolve/add.c \
	daemon/resolve/anonymous.c daemon/resolve/anonymous.h \
	daemon/resolve/child.c daemon/resolve/child.h \
	daemon/resolve/debug_id.c daemon/resolve/debug_id.h \
	daemon/resolve/debuginfod.c daemon/resolve/debuginfod.h \
	daemon/resolve/demangler.c daemon/resolve/demangler.h \
	daemon/resolve/facts.c daemon/resolve/facts.h \
	daemon/resolve/family.c daemon/resolve/family.h \
	daemon/resolve/fetch.c \
	daemon/resolve/indexer.c daemon/resolve/indexer.h \
	daemon/resolve/internal.h \
	daemon/resolve/location.c daemon/resolve/location.h \
	daemon/resolve/memory_cache.c daemon/resolve/memory_cache.h \
	daemon/resolve/paged_image.c daemon/resolve/paged_image.h \
	daemon/resolve/plan.c daemon/resolve/plan.h \
	daemon/resolve/plan_memo.c daemon/resolve/plan_memo.h \
	daemon/resolve/resolver.c daemon/resolve/resolver.h \
	daemon/resolve/revalidate.c \
	daemon/resolve/symbol_paths.c daemon/resolve/symbol_paths.h \
	daemon/resolve/tasks.c daemon/resolve/tasks.h \
	daemon/resolve/turns.c daemon/resolve/turns.h \
	daemon/s3/address.c daemon/s3/address.h \
	daemon/s3/batch.c \
	daemon/s3/bucket.c daemon/s3/bucket.h \
	daemon/s3/credentials.c daemon/s3/credentials.h \
	daemon/s3/objects.c daemon/s3/s3.h \
	daemon/s3/permissions.c \
	daemon/s3/request.c daemon/s3/request.h \
	daemon/s3/signature.c daemon/s3/signature.h \
	daemon/s3/upload.c \
	daemon/s3/xml.c daemon/s3/xml.h \
	daemon/store/backup.c daemon/store/backup.h \
	daemon/store/catalog.c daemon/store/catalog.h \
	daemon/store/check.c \
	daemon/store/clock.c \
	daemon/store/connection.c daemon/store/connection.h \
	daemon/store/database.c daemon/store/database.h \
	daemon/store/digester.c daemon/store/digester.h \
	daemon/store/disk.c \
	daemon/store/eviction.c \
	daemon/store/holds.c daemon/store/holds.h \
	daemon/store/housekeeper.c daemon/store/housekeeper.h \
	daemon/store/indexes.c daemon/store/indexes.h \
	daemon/store/internal.h \
	daemon/store/ledger.c \
	daemon/store/lost.c \
	daemon/store/missing_rows.c daemon/store/missing_rows.h \
	daemon/store/old_sqlite.c daemon/store/old_sqlite.h \
	daemon/store/quota.c \
	daemon/store/removal.c \
	daemon/store/repair.c \
	daemon/store/replica/census.c \
	daemon/store/replica/changes.c \
	daemon/store/replica/collect.c \
	daemon/store/replica/download.c \
	daemon/store/replica/holdings.c daemon/store/replica/holdings.h \
	daemon/store/replica/hooks.h daemon/store/replica/internal.h \
	daemon/store/replica/layout.c daemon/store/replica/layout.h \
	daemon/store/replica/look.c \
	daemon/store/replica/migrate.c \
	daemon/store/replica/mirror.c \
	daemon/store/replica/page.c \
	daemon/store/replica/publish.c \
	daemon/store/replica/replica.c daemon/store/replica/replica.h \
	daemon/store/replica/shared_indexes.c \
	daemon/store/replica/sweep.c \
	daemon/store/results.c daemon/store/results.h \
	daemon/store/scratch.c daemon/store/scratch.h \
	daemon/store/soundness.c daemon/store/soundness.h \
	daemon/store/source.c daemon/store/source.h \
	daemon/store/spaces.h \
	daemon/store/spool.c daemon/store/spool.h \
	daemon/store/store.c daemon/store/store.h \
	daemon/store/sweep.c \
	daemon/trace/build_ids.c daemon/trace/build_ids.h \
	daemon/trace/calltree.c \
	daemon/trace/chromium.c \
	daemon/trace/cygprofile.c \
	daemon/trace/fdata.c daemon/trace/fdata.h \
	daemon/trace/lines.c daemon/trace/lines.h \
	daemon/trace/log/frames.c daemon/trace/log/frames.h \
	daemon/trace/log/joined.c daemon/trace/log/joined.h \
	daemon/trace/log/log.c daemon/trace/log/log.h \
	daemon/trace/log/markup.c daemon/trace/log/markup.h \
	daemon/trace/log/modules.c daemon/trace/log/modules.h \
	daemon/trace/log/parts.c daemon/trace/log/parts.h \
	daemon/trace/log/scan.h \
	daemon/trace/mappings.c daemon/trace/mappings.h \
	daemon/trace/trace.c daemon/trace/trace.h \
	daemon/trace/xray/basic.c \
	daemon/trace/xray/fdr.c daemon/trace/xray/fdr.h \
	daemon/trace/xray/fdr_blocks.c \
	daemon/trace/xray/internal.h \
	daemon/trace/xray/log.c daemon/trace/xray/log.h \
	daemon/trace/xray/map.c daemon/trace/xray/map.h \
	daemon/trace/xray/walk.c daemon/trace/xray/walk.h \
	daemon/trace/xray/window.c daemon/trace/xray/window.h \
	daemon/trace/xray/yaml_log.c \
	daemon/trace/xray/yaml_stream.c daemon/trace/xray/yaml_stream.h \
	schema/embedded.h
nodist_libdaemon_a_SOURCES = schema/embedded.c
daemon_libraries = $(DAEMON_LIBS) $(CURL_LIBS) $(JANSSON_LIBS) $(NETTLE_LIBS) $(ZLIB_LIBS) \
	$(ZSTD_LIBS)

bin_PROGRAMS += tracesymd
tracesymd_SOURCES = daemon/main.c daemon/settings.c daemon/settings.h daemon/systemd.c \
	daemon/json_memory.c daemon/json_memory.h \
	daemon/systemd.h
tracesymd_LDADD = libdaemon.a libindex.a libcommon.a $(daemon_libraries)
