#include "daemon/report/fdata.h"

#include <inttypes.h>

struct ts_error *ts_fdata_ask(struct ts_bolt_names *names, const struct ts_fdata_record *record)
{
	struct ts_error *err = NULL;
	for (size_t i = 0; i < record->place_count && !err; i++) {
		const struct ts_fdata_place *place = &record->places[i];
		if (place->symbol.size && !(err = ts_bolt_names_ask(names, place->symbol)) &&
		    ts_fdata_is_relative(place))
			err = ts_bolt_names_ask(names, place->anchor);
	}
	struct ts_text rest = record->text, before, symbol;
	while (!err && !record->place_count && ts_fdata_next_symbol(&rest, &before, &symbol))
		err = ts_bolt_names_ask(names, symbol);
	return err;
}

static struct ts_error *look_up(const struct ts_fdata_writer *writer, struct ts_text name,
				struct ts_bolt_symbol *ret)
{
	*ret = ts_bolt_names_get(writer->names, name);
	if (!ret->is_defined)
		return ts_error_format(TS_ERROR_UNDEFINED_SYMBOL,
				       "symbol %.*s is not defined in the binary; check its "
				       "spelling, and that it was not stripped",
				       TS_TEXT_ARGS(name));
	if (ret->is_ambiguous && writer->warnings)
		ts_warn(writer->warnings,
			"%.*s is defined more than once, and the %s in the symbol table is used; "
			"choose a local one as NAME/N or NAME/FILE/N",
			TS_TEXT_ARGS(name), writer->names->first_wins ? "first" : "last");
	return NULL;
}

static struct ts_error *write_address(const struct ts_fdata_writer *writer, struct ts_text name,
				      struct ts_buffer *out)
{
	struct ts_bolt_symbol symbol;
	struct ts_error *err = look_up(writer, name, &symbol);
	ts_buffer_format(out, "%0*" PRIx64, writer->address_digits, symbol.value);
	return err;
}

/* BOLT passes over a function that it does not know, and does not say which. */
static void warn_of_anchor(struct ts_warnings *warnings, struct ts_text name,
			   const struct ts_bolt_symbol *anchor)
{
	if (anchor->has_needless_suffix)
		ts_warn(warnings, "BOLT will ignore %.*s, as that symbol is global; drop the /1",
			TS_TEXT_ARGS(name));
	else if (anchor->lacks_local_suffix)
		ts_warn(warnings,
			"BOLT will ignore %.*s, as that function is local; write it as NAME/FILE/N",
			TS_TEXT_ARGS(name));
}

static struct ts_error *write_offset(const struct ts_fdata_writer *writer,
				     const struct ts_fdata_place *place, struct ts_buffer *out)
{
	struct ts_bolt_symbol symbol, anchor;
	struct ts_error *err;
	if ((err = look_up(writer, place->symbol, &symbol)) ||
	    (err = look_up(writer, place->anchor, &anchor)))
		return err;
	if (symbol.value < anchor.value)
		return ts_error_format(TS_ERROR_MISMATCH,
				       "%.*s lies %" PRIu64 " bytes below its anchor %.*s; anchor "
				       "it to the function that holds it",
				       TS_TEXT_ARGS(place->symbol), anchor.value - symbol.value,
				       TS_TEXT_ARGS(place->anchor));
	if (writer->warnings)
		warn_of_anchor(writer->warnings, place->anchor, &anchor);
	ts_buffer_format(out, "%" PRIx64, symbol.value - anchor.value);
	return NULL;
}

static struct ts_error *write_place(const struct ts_fdata_writer *writer,
				    const struct ts_fdata_place *place, struct ts_buffer *out)
{
	ts_buffer_text(out, place->kind);
	ts_buffer_char(out, ' ');
	ts_buffer_text(out, place->anchor);
	ts_buffer_char(out, ' ');
	if (place->symbol.size)
		return ts_fdata_is_relative(place) ? write_offset(writer, place, out)
						   : write_address(writer, place->symbol, out);
	ts_buffer_text(out, place->offset);
	return NULL;
}

static struct ts_error *write_preaggregated(const struct ts_fdata_writer *writer,
					    struct ts_text rest, struct ts_buffer *out)
{
	struct ts_error *err = NULL;
	for (struct ts_text before, name; !err && ts_fdata_next_symbol(&rest, &before, &name);) {
		ts_buffer_text(out, before);
		err = write_address(writer, name, out);
	}
	ts_buffer_text(out, rest);
	return err ? err : ts_buffer_check(out);
}

struct ts_error *ts_fdata_write(const struct ts_fdata_writer *writer,
				const struct ts_fdata_record *record, struct ts_buffer *out)
{
	if (record->type == TS_FDATA_PREAGGREGATED)
		return write_preaggregated(writer, record->text, out);
	for (size_t i = 0; i < record->place_count; i++) {
		ts_buffer_string(out, i ? " " : "");
		struct ts_error *err = write_place(writer, &record->places[i], out);
		if (err)
			return err;
	}
	for (size_t i = 0; i < record->place_count; i++) {
		ts_buffer_char(out, ' ');
		ts_buffer_text(out, record->counts[i]);
	}
	if (record->dropped.size && writer->warnings)
		ts_warn(writer->warnings,
			"line %" PRIu64 ": '%.*s' after the last count is dropped", record->line,
			TS_TEXT_EXCERPT(record->dropped));
	return ts_buffer_check(out);
}
