# Fills the sample configuration with a comment and a disabled line for each setting.

function fill(part,    i, text, shown) {
	for (i = 1; i <= option_count["tracesymd"]; i++) {
		if (!is_setting(i))
			continue
		text = help["tracesymd", i]
		shown = value["tracesymd", i] != "" ? value["tracesymd", i] : "false"
		if (match(text, / \(default [^ ]*\)$/)) {
			if (name["tracesymd", i] != "listen")
				shown = substr(text, RSTART + 10, RLENGTH - 11)
			text = substr(text, 1, RSTART - 1)
		}
		print "\n# " toupper(substr(text, 1, 1)) substr(text, 2) "."
		print "#" name["tracesymd", i] " = " shown
	}
}
