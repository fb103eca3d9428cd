# Reads the programs' --help, so that man pages, completions and the sample configuration list what
# the programs really take. A writer is loaded after this file. Its input is a template.
#
# A page is "tracesymd", "tracesymc" or a command's name; `page, i` is one of its options.

function fail(message) {
	print "help.awk: " message >"/dev/stderr"
	exit 1
}

# "-e, --exe FILE   help" or "--functions[=a|b]", whose help may come on the next line.
function read_option(page, line,    i) {
	i = ++option_count[page]
	sub(/^ +/, "", line)
	if (line ~ /^-[^-], /) {
		letter[page, i] = substr(line, 2, 1)
		line = substr(line, 5)
	}
	if (match(line, /  +/)) {
		help[page, i] = substr(line, RSTART + RLENGTH)
		line = substr(line, 1, RSTART - 1)
	}
	match(line, /^--[a-z0-9-]+/)
	name[page, i] = substr(line, 3, RLENGTH - 2)
	line = substr(line, RLENGTH + 1)
	if (line ~ /^\[=/) {
		value_is_optional[page, i] = 1
		value[page, i] = substr(line, 3, length(line) - 3)
	} else {
		value[page, i] = substr(line, 2)
	}
}

function read_command(line) {
	sub(/^ +/, "", line)
	match(line, / +/)
	commands[++command_count] = substr(line, 1, RSTART - 1)
	summary[commands[command_count]] = substr(line, RSTART + RLENGTH)
}

function read_page(page, program,    line, part, last) {
	program = program " --help"
	while ((program | getline line) > 0) {
		last = option_count[page] + 0
		if (sub(/^Usage: /, "", line))
			usage[page] = line
		else if (line ~ /^(Commands|Options):$/ || line ~ /Examples:$/)
			part = line
		else if (part ~ /Examples:$/)
			examples[page] = examples[page] line "\n"
		else if (part == "Commands:" && line != "")
			read_command(line)
		else if (last && help[page, last] == "" && sub(/^        +/, "", line))
			help[page, last] = line
		else if ((part == "Options:" || page == "tracesymd") && line ~ /^ +(-., )?--[a-z]/)
			read_option(page, line)
		else if (line != "" || description[page] != "")
			description[page] = description[page] line "\n"
	}
	if (close(program) || !option_count[page] || usage[page] == "")
		fail("cannot understand " program)
}

function repeats(page, i) {
	return help[page, i] ~ /repeatable/
}

function takes_word(page, i) {
	return value[page, i] != "" && !value_is_optional[page, i]
}

# The first column of the table in a description.
function tabled_words(page,    lines, count, i, words) {
	count = split(description[page], lines, "\n")
	for (i = 1; i <= count; i++)
		if (match(lines[i], /^  [a-z][a-z-]*(, [a-z-]+)*  /))
			words = words " " substr(lines[i], 3, RLENGTH - 4)
	gsub(/,/, "", words)
	return substr(words, 2)
}

# What completes an option's value: "FILE", "DIR", words with blanks between them, or nothing.
function candidates(page, i,    words) {
	words = value[page, i]
	if (words == "DIR")
		return "DIR"
	if (words ~ /^(FILE|PATH)/)
		return "FILE"
	if (words == "FORMAT")
		return tabled_words(page)
	return words !~ /:/ && gsub(/\|/, " ", words) ? words : ""
}

# The options that take a word before any command is named, as "-o|--output".
function leading_options(    i, words) {
	for (i = 1; i <= option_count["tracesymc"]; i++)
		if (takes_word("tracesymc", i))
			words = words spellings("tracesymc", i, "|") "|"
	return substr(words, 1, length(words) - 1)
}

function spellings(page, i, separator) {
	return (letter[page, i] != "" ? "-" letter[page, i] separator : "") "--" name[page, i]
}

# Whether an option of the daemon makes sense in its configuration file.
function is_setting(i) {
	return name["tracesymd", i] !~ /^(backup|check|config|help|migrate|prune|repair|restore|version)$/
}

function replace(text, old, new,    at, done) {
	while ((at = index(text, old))) {
		done = done substr(text, 1, at - 1) new
		text = substr(text, at + length(old))
	}
	return done text
}

BEGIN {
	read_page("tracesymd", "./tracesymd")
	read_page("tracesymc", "./tracesymc")
	for (c = 1; c <= command_count; c++)
		read_page(commands[c], "./tracesymc " commands[c])
}

# A line such as "@OPTIONS tracesymd@" is the writer's to fill.
/^@[A-Z]+( [a-z]+)?@$/ {
	split(substr($0, 2, length($0) - 2), marker, " ")
	fill(marker[1], marker[2])
	next
}

{ print }
