# complete.zsh FOLDER LINE...: print what the completions in FOLDER offer for each line.
zmodload zsh/zpty
setup='
fpath=($folder $fpath)
autoload compinit && compinit -u -D
compadd() {
	local -a matches
	if (( ${@[(I)-[ADO]]} )); then
		builtin compadd "$@"
		return
	fi
	builtin compadd -O matches "$@"
	offered+=($matches)
	(( $#matches ))
}
offer() {
	offered=()
	zle complete-word
	print -r -- "<<" ${(u)offered} ">>"
	BUFFER=
}
zle -N offer
bindkey "^I" offer
'
export folder=$1 setup
shift
TERM=vt100 zpty shell zsh -f -i
zpty -w shell 'eval $setup; print READY$?'
zpty -r shell output '*READY0*'
for line; do
	zpty -n -w shell "$line"$'\t'
	zpty -r shell output '*<<*>>*'
	print -r -- ${${output##*<<}%%>>*}
done
zpty -d shell
