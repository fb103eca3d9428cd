#include "client/symbolizer/questions.h"

#include <ctype.h>

#include "common/scan.h"

static bool parse_digits(struct ts_text text, unsigned base, uint64_t *ret)
{
	*ret = 0;
	for (size_t i = 0; i < text.size; i++) {
		unsigned digit = text.data[i] - '0';
		if (digit >= base || __builtin_mul_overflow(*ret, base, ret))
			return false;
		*ret += digit;
	}
	return text.size;
}

bool ts_parse_c_number(struct ts_text text, uint64_t *ret)
{
	if (text.size < 2 || text.data[0] != '0')
		return ts_parse_decimal(text, ret);
	switch (tolower((unsigned char)text.data[1])) {
	case 'x':
		return ts_parse_hex(text, ret);
	case 'b':
		return parse_digits(ts_text_skip(text, 2), 2, ret);
	case 'o':
		return parse_digits(ts_text_skip(text, 2), 8, ret);
	default:
		return parse_digits(text, 8, ret);
	}
}

bool ts_is_build_id(struct ts_text text)
{
	return text.size % 2 == 0 && ts_scan_all(&text, isxdigit).size && !text.size;
}

static bool exists(struct ts_text path)
{
	ts_cleanup_free char *copy = strndup(path.data, path.size);
	return copy && access(copy, F_OK) == 0;
}

/* Empty if a quote is left open. */
static struct ts_text take_module(struct ts_text *rest)
{
	struct ts_text line = *rest = ts_text_trim(*rest);
	if (ts_scan(rest, TS_TEXT("\"")) || ts_scan(rest, TS_TEXT("'"))) {
		const char *end = memchr(rest->data, line.data[0], rest->size);
		struct ts_text module = { rest->data, end ? end - rest->data : 0 };
		*rest = ts_text_skip(*rest, end ? module.size + 1 : 0);
		return module;
	}
	struct ts_text word = ts_text_next_word(rest);
	/* pprof does not quote a path that has blanks in it. */
	const char *last = line.size ? memrchr(line.data, ' ', line.size) : NULL;
	struct ts_text whole = { line.data, last ? last - line.data : 0 };
	if (whole.size <= word.size || !exists(whole))
		return word;
	*rest = ts_text_skip(line, whole.size);
	return whole;
}

static const char *read_module(struct ts_text *rest, struct ts_question *question)
{
	bool is_given = question->module.size;
	*rest = ts_text_trim(*rest);
	bool is_file = ts_scan(rest, TS_TEXT("FILE:"));
	bool is_build_id = !is_file && ts_scan(rest, TS_TEXT("BUILDID:"));
	if ((is_file || is_build_id) && (ts_text_starts_with(*rest, TS_TEXT("FILE:")) ||
					 ts_text_starts_with(*rest, TS_TEXT("BUILDID:"))))
		return "duplicate input file specification prefix";
	if (is_given)
		return is_file || is_build_id ? "input file has already been specified" : NULL;
	struct ts_text line = ts_text_trim(*rest), module = take_module(rest);
	if (!line.size && (is_file || is_build_id))
		return is_file ? "must be followed by an input file" : "must be followed by a hash";
	if (!module.size)
		return line.size && rest->size + 1 == line.size
			       ? "unbalanced quotes in input file name"
			       : "no input filename has been specified";
	if (is_build_id && !ts_is_build_id(module))
		return "wrong format of build-id";
	question->module = module;
	question->is_build_id = is_build_id;
	return NULL;
}

/* NAME or NAME+OFFSET. A name may hold a plus of its own. */
static void read_symbol(struct ts_text word, struct ts_question *question)
{
	const char *plus = memrchr(word.data, '+', word.size);
	size_t size = plus ? plus - word.data : 0;
	bool has_offset =
		size && ts_parse_c_number(ts_text_skip(word, size + 1), &question->address);
	question->symbol = (struct ts_text){ word.data, has_offset ? size : word.size };
	if (!has_offset)
		question->address = 0;
}

static const char *read_as_llvm(struct ts_text line, bool is_hex, struct ts_question *question)
{
	if (ts_scan(&line, TS_TEXT("DATA ")))
		question->kind = TS_ASK_DATA;
	else if (ts_scan(&line, TS_TEXT("FRAME ")))
		question->kind = TS_ASK_FRAME;
	else
		ts_scan(&line, TS_TEXT("CODE "));
	const char *complaint = read_module(&line, question);
	if (complaint)
		return complaint;
	struct ts_text word = ts_text_next_word(&line);
	if (!word.size)
		return "no module offset has been specified";
	if (is_hex ? ts_parse_hex(word, &question->address)
		   : ts_parse_c_number(word, &question->address))
		return NULL;
	if (isdigit((unsigned char)word.data[0]))
		return "expected a number as module offset";
	read_symbol(word, question);
	return NULL;
}

/* Whatever begins like a hex number is one, unless it has an offset. The rest, such as the comma
 * with which perf marks the end of a reply, is always a miss. */
static void read_as_gnu(struct ts_text line, struct ts_question *question)
{
	struct ts_text word = ts_text_next_word(&line);
	unsigned char first = word.size ? word.data[0] : 0;
	if (!isdigit(first) && word.size &&
	    (toupper(first) > 'F' || memchr(word.data, '+', word.size)) && first != '+') {
		read_symbol(word, question);
		return;
	}
	ts_scan(&word, TS_TEXT("+"));
	if (!ts_scan(&word, TS_TEXT("0x")))
		ts_scan(&word, TS_TEXT("0X"));
	word = ts_scan_all(&word, isxdigit);
	if (!word.size)
		question->kind = TS_ASK_NOTHING;
	else if (!ts_parse_hex(word, &question->address))
		question->address = UINT64_MAX;
}

const char *ts_question_read(enum ts_original original, struct ts_text line,
			     struct ts_question *question)
{
	const char *complaint = NULL;
	line = ts_text_trim(line);
	question->kind = line.size ? TS_ASK_CODE : TS_ASK_NOTHING;
	if (!line.size)
		return NULL;
	if (memchr(line.data, '\0', line.size))
		complaint = "it holds a zero byte";
	else if (original == TS_GNU_ADDR2LINE)
		read_as_gnu(line, question);
	else
		complaint = read_as_llvm(line, original == TS_LLVM_ADDR2LINE, question);
	if (complaint)
		question->kind = TS_ASK_NOTHING;
	return complaint;
}
