#include "daemon/report/sites.h"

#include "daemon/trace/samples.h"

void ts_sites_deinit(struct ts_sites *sites)
{
	ts_site_vector_deinit(&sites->all);
	ts_pair_set_deinit(&sites->numbers);
	ts_frame_vector_deinit(&sites->frames);
	ts_shares_deinit(&sites->shares);
}

static struct ts_error *add_sites(void *context, const struct ts_event *events, size_t count)
{
	struct ts_sites *sites = context;
	for (const struct ts_event *event = events; event < events + count; event++) {
		uint32_t number =
			ts_pair_set_add(&sites->numbers, ts_site_scope(event), event->location);
		struct ts_error *err = sites->shares.modules && number != TS_NOT_FOUND
					       ? ts_shares_add(&sites->shares, event, number)
					       : NULL;
		if (err)
			return err;
		if (number < sites->all.size)
			continue;
		struct ts_site site = { .location = event->location,
					.module = event->module,
					.is_return_address = event->is_return_address };
		if (number == TS_NOT_FOUND || !ts_site_vector_append(&sites->all, site))
			return &ts_enomem;
		if (number == TS_MAX_SITES)
			return ts_error_format(
				TS_ERROR_TOO_LARGE,
				"the trace has more than %d distinct addresses; split it",
				TS_MAX_SITES);
	}
	return NULL;
}

struct ts_error *ts_sites_collect(struct ts_sites *sites, const struct ts_trace *trace,
				  size_t value)
{
	if (!ts_trace_yields(trace, TS_FORM_SAMPLES))
		return ts_trace_read(trace, 0, add_sites, sites);
	struct ts_error *err = ts_shares_init(&sites->shares, trace);
	return err ? err : ts_trace_read(trace, value, add_sites, sites);
}

const struct ts_frame *ts_site_frames(const struct ts_sites *sites, const struct ts_site *site,
				      size_t *count_ret)
{
	static const struct ts_frame unknown;
	*count_ret = site->frame_count ? site->frame_count : 1;
	return site->frame_count ? &sites->frames.data[site->first_frame] : &unknown;
}

const struct ts_site *ts_site_of_frame(const struct ts_sites *sites,
				       const struct ts_sample_frame *frame)
{
	const struct ts_event event = { .location = frame->location,
					.module = frame->module,
					.is_return_address = frame->is_return_address };
	return &sites->all.data[ts_sites_find(sites, &event)];
}
