# Fills the template of the zsh completions.

function quote(text) {
	return "'" replace(text, "'", "'\\''") "'"
}

function escape(text) {
	return replace(replace(replace(text, "[", "\\["), "]", "\\]"), ":", "\\:")
}

function action(page, i,    words) {
	words = candidates(page, i)
	if (words == "FILE" || words == "DIR")
		return words == "DIR" ? "_files -/" : "_files"
	return words == "" ? " " : "(" words ")"
}

function write_page(page,    i, star, rest, optional) {
	print "\t" page ") specs=("
	for (i = 1; i <= option_count[page]; i++) {
		star = repeats(page, i) ? "*" : ""
		optional = value_is_optional[page, i]
		rest = "[" escape(help[page, i]) "]"
		if (letter[page, i] != "" && !takes_word(page, i))
			print "\t\t" quote(star "-" letter[page, i] rest)
		if (value[page, i] != "")
			rest = rest (optional ? "::" : ":") escape(value[page, i]) ":" action(page, i)
		if (letter[page, i] != "" && takes_word(page, i))
			print "\t\t" quote(star "-" letter[page, i] "+" rest)
		print "\t\t" quote(star "--" name[page, i] (optional ? "=-" : takes_word(page, i) ? "=" : "") rest)
	}
	print "\t) ;;"
}

function fill(part,    c) {
	if (part == "PAGES") {
		write_page("tracesymd")
		write_page("tracesymc")
	}
	for (c = 1; c <= command_count; c++)
		if (part == "PAGES")
			write_page(commands[c])
		else
			print "\t" quote(commands[c] ":" summary[commands[c]])
}
