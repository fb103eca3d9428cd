# Fills the template of a program's fish completions.

function quote(text) {
	return "'" replace(replace(text, "\\", "\\\\"), "'", "\\'") "'"
}

function argument(page, i,    words) {
	words = candidates(page, i)
	if (!takes_word(page, i))
		return ""
	if (words == "FILE" || words == "DIR")
		return words == "DIR" ? " -x -a '(__fish_complete_directories)'" : " -r -F"
	return words == "" ? " -x" : " -x -a " quote(words)
}

function write_page(page, start,    i) {
	for (i = 1; i <= option_count[page]; i++)
		print start (letter[page, i] != "" ? " -s " letter[page, i] : "") " -l " name[page, i] \
			argument(page, i) " -d " quote(help[page, i])
}

function fill(part, program,    c, names, start) {
	if (program == "tracesymd") {
		write_page(program, "complete -c tracesymd")
		return
	}
	for (c = 1; c <= command_count; c++)
		names = names " " commands[c]
	print "function __tracesymc_needs_command"
	print "    not __fish_seen_subcommand_from" names
	print "end"
	start = "complete -c tracesymc -n __tracesymc_needs_command"
	write_page(program, start)
	for (c = 1; c <= command_count; c++) {
		print start " -f -a " commands[c] " -d " quote(summary[commands[c]])
		write_page(commands[c], "complete -c tracesymc -n '__fish_seen_subcommand_from " commands[c] "'")
	}
}
