# Fills a man page's template.

function roff(text) {
	text = replace(replace(text, "\\", "\\e"), "-", "\\-")
	text = replace(replace(text, "'", "\\(aq"), "`", "\\(ga")
	return text ~ /^\./ ? "\\&" text : text
}

# Indented lines are tables or examples, and keep their layout.
function write_text(text,    lines, count, i, verbatim, indented, gap) {
	count = split(text, lines, "\n")
	for (i = 1; i <= count; i++) {
		if (lines[i] == "") {
			gap = 1
			continue
		}
		indented = lines[i] ~ /^ /
		if (verbatim && !indented)
			print ".EE"
		if (gap)
			print ".PP"
		if (indented && !verbatim)
			print ".EX"
		print roff(lines[i])
		verbatim = indented
		gap = 0
	}
	if (verbatim)
		print ".EE"
}

function is_common(page, i,    j) {
	for (j = 1; j <= option_count["tracesymc"]; j++)
		if (name["tracesymc", j] == name[page, i] && help["tracesymc", j] == help[page, i])
			return page in summary
	return 0
}

function write_options(page,    i, argument) {
	for (i = 1; i <= option_count[page]; i++) {
		if (is_common(page, i))
			continue
		argument = "\\fI" roff(value[page, i]) "\\fR"
		argument = value_is_optional[page, i] ? "[=" argument "]" : " " argument
		print ".TP"
		print "\\fB" roff(spellings(page, i, ", ")) "\\fR" (value[page, i] != "" ? argument : "")
		print roff(help[page, i])
	}
}

function write_settings(    i, argument) {
	for (i = 1; i <= option_count["tracesymd"]; i++) {
		if (!is_setting(i))
			continue
		argument = value["tracesymd", i] != "" ? value["tracesymd", i] : "true|false"
		print ".TP"
		print "\\fB" roff(name["tracesymd", i]) "\\fR = \\fI" roff(argument) "\\fR"
		print roff(help["tracesymd", i])
	}
}

function write_commands(    c, page) {
	for (c = 1; c <= command_count; c++) {
		page = commands[c]
		print ".SS \"" roff(page ": " summary[page]) "\""
		print "\\fB" roff(usage[page]) "\\fR"
		write_text("\n" description[page])
		write_options(page)
		write_text("\n" examples[page])
	}
}

function fill(part, page) {
	if (part == "USAGE")
		print "\\fB" roff(usage[page]) "\\fR"
	else if (part == "DESCRIPTION")
		write_text(description[page])
	else if (part == "EXAMPLES")
		write_text(examples[page])
	else if (part == "OPTIONS")
		write_options(page)
	else if (part == "SETTINGS")
		write_settings()
	else if (part == "COMMANDS")
		write_commands()
	else
		fail("a man page has no part " part)
}
