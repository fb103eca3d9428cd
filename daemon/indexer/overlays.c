#include "daemon/indexer/overlays.h"

#define OVERLAY_DISTANCE (UINT64_C(1) << 40)

/* With --use-old-text, BOLT writes its code over the old section, and keeps that one's header. */
static bool takes_memory(const struct ts_elf_section *section)
{
	return (section->header.sh_flags & (SHF_ALLOC | SHF_TLS)) == SHF_ALLOC &&
	       section->header.sh_size && section->header.sh_type != SHT_NOTE &&
	       !ts_text_starts_with(ts_text_of(section->name), TS_TEXT(".bolt.org."));
}

bool ts_overlays_separate(struct ts_elf *elf)
{
	if (!elf || elf->header.e_type == ET_REL)
		return true;
	ts_cleanup_spans struct ts_span_vector all = { 0 };
	ts_vector_for_each (section, &elf->sections) {
		struct ts_span span = { .start = section->address,
					.end = section->address + section->header.sh_size,
					.item = section - elf->sections.data };
		if (takes_memory(section) && !ts_span_vector_append(&all, span))
			return false;
	}
	if (!ts_spans_sort(all.data, all.size))
		return false;
	uint64_t reach = 0;
	for (size_t i = 0; i < all.size; i++) {
		struct ts_span span = all.data[i];
		bool overlaps = span.start < reach ||
				(i + 1 < all.size && all.data[i + 1].start < span.end);
		reach = span.end > reach ? span.end : reach;
		if (!overlaps)
			continue;
		if (!ts_span_vector_append(&elf->overlays, span))
			return false;
		struct ts_elf_section *section = &elf->sections.data[span.item];
		section->shift = elf->overlays.size * OVERLAY_DISTANCE;
		section->address += section->shift;
	}
	return true;
}

/* Of the overlays that were weighed, the best. `shift` is 0 if two are equally good. */
struct choice {
	uint64_t shift;
	unsigned score;
};

static void weigh(struct choice *choice, uint64_t shift, unsigned score)
{
	if (score >= choice->score)
		*choice = (struct choice){ score > choice->score ? shift : 0, score };
}

/* 0 unless the overlay is code, and large enough to hold `span`. */
static uint64_t shift_into(const struct ts_elf *elf, const struct ts_span *overlay,
			   struct ts_span span)
{
	bool holds = span.start >= overlay->start && span.end <= overlay->end;
	const struct ts_elf_section *section = &elf->sections.data[overlay->item];
	return holds && ts_elf_is_code(section) ? section->shift : 0;
}

static bool has_edges_of_symbols(const struct ts_symbols *symbols, struct ts_span span,
				 uint64_t shift)
{
	const struct ts_span *first = ts_spans_find(&symbols->extents, span.start + shift);
	const struct ts_span *last = ts_spans_find(&symbols->extents, span.end + shift - 1);
	return first && last && first->start == span.start + shift && last->end == span.end + shift;
}

/* Discarded code is at 0, so there it is not enough to have room. */
static unsigned score_of(const struct ts_symbols *symbols, struct ts_span span, uint64_t shift)
{
	return !shift ? 0 : has_edges_of_symbols(symbols, span, shift) ? 2 : span.start != 0;
}

bool ts_overlays_list_fitting(const struct ts_symbols *symbols, struct ts_span span,
			      struct ts_span_vector *ret)
{
	unsigned best = 1;
	ret->size = 0;
	ts_vector_for_each (overlay, &symbols->elf->overlays) {
		uint64_t shift = shift_into(symbols->elf, overlay, span);
		unsigned score = score_of(symbols, span, shift);
		if (score < best)
			continue;
		if (score > best)
			ret->size = 0;
		best = score;
		struct ts_span place = { .start = span.start + shift, .end = span.end + shift };
		if (!ts_span_vector_append(ret, place))
			return false;
	}
	return true;
}

uint64_t ts_overlays_find_function(const struct ts_liveness *liveness, struct ts_span span,
				   struct ts_text name)
{
	const struct ts_symbols *symbols = liveness->symbols;
	struct choice choice = { 0 };
	ts_vector_for_each (overlay, &symbols->elf->overlays) {
		uint64_t shift = shift_into(symbols->elf, overlay, span);
		if (!shift || !ts_spans_find(&liveness->coverage, span.start + shift) ||
		    !has_edges_of_symbols(symbols, span, shift))
			continue;
		const struct ts_binary_symbol *symbol =
			ts_symbols_find(symbols, span.start + shift);
		weigh(&choice, shift,
		      ts_twins_match(symbols, symbol, (struct ts_text){ 0 }, name).symbol ? 2 : 1);
	}
	return choice.shift;
}
