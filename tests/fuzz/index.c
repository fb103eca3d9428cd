/* The index reader, on the image that a damaged store or a subverted indexer could give it. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/index_walk.h"

void ts_fuzz(struct ts_text input)
{
	ts_fuzz_walk_index(input, false);
}
