#include "daemon/report/shares.h"

struct ts_error *ts_shares_init(struct ts_shares *shares, const struct ts_trace *trace)
{
	shares->modules = calloc(trace->modules.size + 1, sizeof(*shares->modules));
	shares->threads = calloc(ts_string_set_size(&trace->threads) + 1, sizeof(*shares->threads));
	return shares->modules && shares->threads ? NULL : &ts_enomem;
}

void ts_shares_deinit(struct ts_shares *shares)
{
	ts_u64_vector_deinit(&shares->sites);
	ts_u32_vector_deinit(&shares->open_modules);
	free(shares->modules);
	free(shares->threads);
}

struct ts_error *ts_shares_add(struct ts_shares *shares, const struct ts_event *event,
			       uint32_t site)
{
	if (site == shares->sites.size && !ts_u64_vector_append(&shares->sites, 0))
		return &ts_enomem;
	struct ts_module_share *own =
		event->module == TS_NO_MODULE ? NULL : &shares->modules[event->module];
	if (own && own->last_sample <= shares->samples) {
		own->last_sample = shares->samples + 1;
		if (!ts_u32_vector_append(&shares->open_modules, event->module))
			return &ts_enomem;
	}
	if (!event->weight)
		return NULL;
	if (__builtin_add_overflow(shares->total, event->weight, &shares->total))
		return ts_error_format(TS_ERROR_BAD_TRACE,
				       "the samples weigh more than 2^64 together, so the profile "
				       "is damaged; record it again");
	shares->samples++;
	shares->sites.data[site] += event->weight;
	shares->threads[event->thread] += event->weight;
	if (own)
		own->self += event->weight;
	ts_vector_for_each (module, &shares->open_modules)
		shares->modules[*module].total += event->weight;
	shares->open_modules.size = 0;
	return NULL;
}
