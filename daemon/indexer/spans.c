#include "daemon/indexer/spans.h"

#include <string.h>

enum {
	FEW_SPANS = 24
};

/* qsort() is not stable, and its calls through a pointer cost a fifth of all indexing. */
static void sort(struct ts_span *spans, size_t count, struct ts_span *scratch)
{
	if (count <= FEW_SPANS) {
		for (size_t i = 1; i < count; i++) {
			struct ts_span span = spans[i];
			size_t j = i;
			for (; j && spans[j - 1].start > span.start; j--)
				spans[j] = spans[j - 1];
			spans[j] = span;
		}
		return;
	}
	size_t half = count / 2;
	sort(spans, half, scratch);
	sort(spans + half, count - half, scratch);
	if (spans[half - 1].start <= spans[half].start)
		return;
	memcpy(scratch, spans, half * sizeof(*spans));
	for (size_t left = 0, right = half, out = 0; left < half; out++)
		spans[out] = right < count && spans[right].start < scratch[left].start
				     ? spans[right++]
				     : scratch[left++];
}

bool ts_spans_sort(struct ts_span *spans, size_t count)
{
	ts_cleanup_free struct ts_span *scratch = NULL;
	if (count > FEW_SPANS && !(scratch = reallocarray(NULL, count / 2, sizeof(*spans))))
		return false;
	sort(spans, count, scratch);
	return true;
}

static bool outranks(const struct ts_span *a, const struct ts_span *b)
{
	return a->rank != b->rank ? a->rank > b->rank : a->item > b->item;
}

static void heap_push(struct ts_span *heap, size_t size, struct ts_span span)
{
	for (; size && outranks(&span, &heap[(size - 1) / 2]); size = (size - 1) / 2)
		heap[size] = heap[(size - 1) / 2];
	heap[size] = span;
}

/* `size` is what remains. */
static void heap_pop(struct ts_span *heap, size_t size)
{
	size_t hole = 0;
	for (size_t child = 1; child < size; hole = child, child = 2 * child + 1) {
		child += child + 1 < size && outranks(&heap[child + 1], &heap[child]);
		if (!outranks(&heap[child], &heap[size]))
			break;
		heap[hole] = heap[child];
	}
	heap[hole] = heap[size];
}

bool ts_spans_flatten(struct ts_span *spans, size_t count, struct ts_span_vector *ret)
{
	ret->size = 0;
	if (!ts_spans_sort(spans, count) || !ts_span_vector_reserve(ret, 2 * count))
		return false;
	/* The spans that have begun form a heap, in the part of the array that was read already. */
	size_t next = 0, open = 0;
	uint64_t address = 0;
	while (next < count || open) {
		if (!open)
			address = spans[next].start;
		while (next < count && spans[next].start <= address)
			heap_push(spans, open++, spans[next++]);
		while (open && spans[0].end <= address)
			heap_pop(spans, --open);
		if (!open)
			continue;
		struct ts_span span = spans[0];
		span.start = address;
		if (next < count && spans[next].start < span.end)
			span.end = spans[next].start;
		struct ts_span *last = ret->size ? ts_vector_last(ret) : NULL;
		if (last && last->end == address && last->item == span.item)
			last->end = span.end;
		else
			ret->data[ret->size++] = span;
		address = span.end;
	}
	return true;
}

size_t ts_spans_search(const struct ts_span_vector *spans, uint64_t address)
{
	return ts_partition_point(i, spans->size, spans->data[i].end <= address);
}
