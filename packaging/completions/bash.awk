# Fills the template of the bash completions.

function write_page(page,    i, words) {
	print "\t" page ")"
	print "\t\tcase $option in"
	for (i = 1; i <= option_count[page]; i++) {
		words = words " --" name[page, i]
		if (takes_word(page, i))
			print "\t\t" spellings(page, i, " | ") ") value='=" candidates(page, i) "' ;;"
	}
	print "\t\tesac"
	print "\t\toptions='" substr(words, 2) "'"
	print "\t\t;;"
}

function fill(part,    c, words) {
	if (part == "PAGES") {
		write_page("tracesymd")
		write_page("tracesymc")
		for (c = 1; c <= command_count; c++)
			write_page(commands[c])
	} else {
		for (c = 1; c <= command_count; c++)
			words = words " " commands[c]
		print "\tlocal commands='" substr(words, 2) "' leading='" leading_options() "'"
	}
}
