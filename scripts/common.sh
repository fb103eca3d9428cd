# shellcheck shell=bash
# What scripts/demo and scripts/test share: Debian's packages, and builds under build/.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
jobs=$(nproc)

say() {
	printf '== %s\n' "$*" >&2
}

# Print the installed packages and the names that they provide, one a line. What is a package on one
# release may be part of another on the next, as binutils-gold is.
installed_names() {
	dpkg-query -Wf '${db:Status-Status} ${Package} ${Provides}\n' | sed -n 's/^installed //p' |
		tr -s ', ' '\n'
}

# first_available PACKAGE...: print the first that apt offers, or else the first of all.
first_available() {
	local package
	(($# > 1)) && for package; do
		[[ $(LC_ALL=C apt-cache policy "$package") == *'Candidate: '[0-9]* ]] &&
			echo "$package" && return
	done
	echo "$1"
}

# install_packages PATTERN: install what is missing of the packages whose mark matches.
install_packages() {
	if ! command -v apt-get >/dev/null; then
		say "No apt-get here; assuming the equivalents of $root/scripts/packages are installed"
		return
	fi
	local installed mark line choices missing=() packages=() as_root=()
	installed=$(installed_names)
	while read -r mark line; do
		[[ ! $mark =~ ^($1)$ ]] || grep -qxF "${line// /$'\n'}" <<<"$installed" || missing+=("$line")
	done <"$root/scripts/packages"
	((${#missing[@]})) || return 0

	if ((EUID)); then
		if ! command -v sudo >/dev/null; then
			say "There is no sudo; as root, run: apt-get install ${missing[*]%% *}"
			return 1
		fi
		as_root=(sudo)
	fi
	# One unreachable source fails the update, though the packages may come from another.
	"${as_root[@]}" apt-get update -qq >&2 || true
	for line in "${missing[@]}"; do
		read -ra choices <<<"$line"
		packages+=("$(first_available "${choices[@]}")")
	done
	say "Installing ${packages[*]}"
	# The tests start a PostgreSQL of their own, so its package must not set one up as a service.
	local status=0 no_service=/etc/postgresql-common/createcluster.d/tracesym-tests.conf
	[[ " ${packages[*]} " != *' postgresql '* ]] ||
		echo 'create_main_cluster = false' |
		"${as_root[@]}" install -D -m 644 /dev/stdin "$no_service"
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-remove \
		--no-install-recommends -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 \
		"${packages[@]}" </dev/null >&2 || status=$?
	[[ ! -e $no_service ]] || "${as_root[@]}" rm -f "$no_service"
	return "$status"
}

# Print a source folder that a separate build folder can use. Autoconf refuses a tree that has been
# configured in place, so that one is copied and the copy cleaned.
source_folder() {
	if [[ ! -e $root/config.status ]]; then
		echo "$root"
		return
	fi
	local copy=$root/build/source
	rm -rf "$copy" && mkdir -p "$copy" &&
		tar -C "$root" --exclude=./build --exclude=./.git --format=posix -c . | tar -C "$copy" -x &&
		make -s -C "$copy" distclean >/dev/null && echo "$copy"
}

# configure_in NAME [ARGUMENT...]: configure build/NAME, unless that has been done in the same way.
configure_in() {
	local folder=$root/build/$1 source
	shift
	[[ -e $root/configure ]] || (cd "$root" && autoreconf -i 2>&1 | sed '/: installing /d' >&2) ||
		return
	source=$(source_folder) || return
	# Relative, because make cannot have a blank in the source folder's name.
	local command=("$(realpath -m --relative-to="$folder" "$source")/configure" -q "$@")
	[[ -e $folder/Makefile && $(cat "$folder/configured" 2>/dev/null) == "${command[*]}" ]] && return
	rm -rf "$folder" && mkdir -p "$folder" &&
		(cd "$folder" && "${command[@]}" >&2 && echo "${command[*]}" >configured)
}

# make_in NAME [ARGUMENT...]
make_in() {
	make -s --no-print-directory -j"$jobs" -C "$root/build/$1" "${@:2}"
}
