/* A pprof profile with lines for its locations that had none. Every other byte is copied, so
 * labels, values and fields that a later pprof may add are kept. */
#include "daemon/report/pprof/output.h"

struct rewriter {
	const struct ts_report *report;
	const struct ts_pprof_tables *tables;
	struct ts_pprof_output output;
	struct ts_window window;
	struct ts_pair_set named_mappings; /* Their ids. */
};

static void rewriter_deinit(struct rewriter *rewriter)
{
	ts_pprof_output_deinit(&rewriter->output);
	ts_window_deinit(&rewriter->window);
	ts_pair_set_deinit(&rewriter->named_mappings);
}

static const struct ts_site *find_site(const struct ts_sites *sites, struct ts_sample_frame frame)
{
	struct ts_event event = { .location = frame.location,
				  .module = frame.module,
				  .is_return_address = frame.is_return_address };
	uint32_t number = ts_sites_find(sites, &event);
	return number == TS_NOT_FOUND ? NULL : &sites->all.data[number];
}

/* The site that has new frames for @p location, or NULL. */
static const struct ts_site *find_named_site(const struct rewriter *rewriter,
					     const struct ts_pprof_location *location)
{
	const struct ts_sites *sites = &rewriter->report->input->sites;
	if (!location || !location->is_used || location->frame.module == TS_NO_MODULE)
		return NULL;
	const struct ts_site *site = find_site(sites, location->frame);
	if (!site)
		site = find_site(sites, ts_pprof_as_caller(location->frame));
	return site && site->frame_count ? site : NULL;
}

static struct ts_error *find_named_mappings(struct rewriter *rewriter)
{
	ts_vector_for_each (location, &rewriter->tables->locations)
		if (find_named_site(rewriter, location) &&
		    ts_pair_set_add(&rewriter->named_mappings, 0, location->mapping) ==
			    TS_NOT_FOUND)
			return &ts_enomem;
	return NULL;
}

static bool rewrite_location(struct rewriter *rewriter, const Ts__Pprof__Location *location)
{
	const struct ts_site *site =
		find_named_site(rewriter, ts_pprof_find(rewriter->tables, location, location->id));
	if (!site)
		return false;
	size_t count;
	const struct ts_frame *frames =
		ts_site_frames(&rewriter->report->input->sites, site, &count);
	ts_pprof_put_location(&rewriter->output, *location, frames, count);
	return true;
}

/* With these flags, pprof does not look for the binary. */
static bool rewrite_mapping(struct rewriter *rewriter, Ts__Pprof__Mapping *mapping)
{
	if (ts_pair_set_find(&rewriter->named_mappings, 0, mapping->id) == TS_NOT_FOUND)
		return false;
	mapping->has_functions = mapping->has_inlines = true;
	mapping->has_files = mapping->has_lines = rewriter->report->lines;
	ts_pprof_put_one(&rewriter->output, mappings, mapping);
	return true;
}

static bool rewrite_field(struct rewriter *rewriter, const struct ts_pprof_field *field)
{
	if (field->number != TS_PPROF_LOCATION && field->number != TS_PPROF_MAPPING)
		return false;
	ts_cleanup(ts_pprof_freep) Ts__Pprof__Profile *decoded = ts_pprof_decode(field->bytes);
	if (decoded && decoded->n_locations)
		return rewrite_location(rewriter, *decoded->locations);
	return decoded && decoded->n_mappings && rewrite_mapping(rewriter, *decoded->mappings);
}

static bool leaves_samples_out(const struct ts_report *report)
{
	const struct ts_sample_cut *cut = &report->input->trace->profile.cut;
	ts_vector_for_each (site, &report->input->sites.all)
		if (site->is_excluded)
			return true;
	return report->depth || cut->threads;
}

struct ts_error *ts_rewrite_pprof(const struct ts_report *report)
{
	const struct ts_trace *trace = report->input->trace;
	const struct ts_pprof_tables *tables = ts_pprof_tables_of(trace);
	if (tables->is_damaged || leaves_samples_out(report)) {
		ts_warn(report->warnings,
			"the profile is written anew from its stacks, without its labels, since %s",
			tables->is_damaged ? "it is damaged" : "a part of it is left out");
		return ts_write_pprof(report);
	}
	ts_cleanup(rewriter_deinit) struct rewriter rewriter = {
		report, tables, .window = { .fd = trace->fd, .end = trace->size }
	};
	struct ts_pprof_output *output = &rewriter.output;
	struct ts_error *err = find_named_mappings(&rewriter);
	if (err)
		return err;
	ts_pprof_output_begin(output, report->out, tables);
	for (struct ts_pprof_field field = { 0 };
	     !output->err && ts_pprof_next_field(&rewriter.window, &field);)
		if (!rewrite_field(&rewriter, &field))
			ts_pprof_copy(output, field.bytes);
	Ts__Pprof__Profile choice = TS__PPROF__PROFILE__INIT;
	if (report->value != trace->main_value)
		choice.main_quantity = tables->quantities[report->value].name;
	ts_pprof_put(output, &choice);
	return rewriter.window.error ? ts_steal(rewriter.window.error)
				     : ts_pprof_output_finish(output);
}
