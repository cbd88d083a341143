# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Bash completion for strongbox. Verbs, options, operands and crypts come from the command itself.

# Offers the lines that start with $1. Not `compgen -W`, which would run a $(...) in a name.
_strongbox_offer() {
	local line

	while IFS= read -r line; do
		[[ $line == "$1"* ]] && COMPREPLY+=("$line")
	done
}

_strongbox_names() {
	local device

	for device in /sys/block/dm-*/dm; do
		[[ -r $device/uuid && $(<"$device/uuid") == STRONGBOX-* ]] && cat "$device/name"
	done
}

_strongbox_crypts() {
	"$1" crypts | sed -n '1d; /^$/q; s/ .*//p'
}

# $1 is the command, $2 a placeholder of its help, and $3 the word so far.
_strongbox_value() {
	local start

	case $2 in
	DEV | DIRECTORY | FILE | IMAGE | KEYFILE | PATH | PROGRAM)
		compopt -o default 2>/dev/null
		;;
	NAME)
		# This makes readline quote what is special in a name.
		compopt -o filenames 2>/dev/null
		_strongbox_offer "$3" < <(_strongbox_names)
		;;
	CRYPT)
		_strongbox_offer "$3" < <(_strongbox_crypts "$1")
		;;
	CRYPT,...)
		start=${3%"${3##*,}"}
		_strongbox_offer "${3##*,}" < <(_strongbox_crypts "$1")
		COMPREPLY=("${COMPREPLY[@]/#/"$start"}")
		;;
	SIDE)
		_strongbox_offer "$3" < <(printf '%s\n' 0 1)
		;;
	*'|'*)
		_strongbox_offer "$3" <<<"${2//|/$'\n'}"
		;;
	esac
}

# The placeholder of option $2 in the help $1, or else its choices. Nothing for a flag.
_strongbox_placeholder() {
	local line pattern='^  (-[a-zA-Z],|   ) (--[a-z-]+) ([A-Z][A-Z,.]*) '

	while IFS= read -r line; do
		[[ $line =~ $pattern ]] || continue
		[[ $2, == "${BASH_REMATCH[1]}" || $2 == "${BASH_REMATCH[2]}" ]] || continue
		case $2 in
		--counter | --rebind) echo 'none|rpmb|tee|tpm' ;;
		--flake-size | --sector-size) echo '512|1024|2048|4096' ;;
		--free-slots) echo '0|1|2|3|4' ;;
		--forward) echo 'off|write|read|reread' ;;
		--pbkdf) echo 'argon2id|argon2i|pbkdf2' ;;
		--seal) echo 'flush|0' ;;
		*) echo "${BASH_REMATCH[3]}" ;;
		esac
	done <<<"$1"
}

_strongbox() {
	local tool=$1 current=$2 verbs verb='' help='' wanted='' word i
	local -a words=() operands=() usage
	COMPREPLY=()

	# Readline splits words at = and :, so join those that the line has together.
	local rest=${COMP_LINE:0:COMP_POINT}
	for ((i = 0; i <= COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		if ((i && ${#rest})) && [[ $rest != [[:space:]]* ]]; then
			words[-1]+=$word
		else
			words+=("$word")
		fi
		rest=${rest#*"$word"}
	done

	verbs=$("$tool" --help | sed -n 's/^  \([a-z]\+\( [a-z]\+\)\?\) .*/\1/p')
	for word in "${words[@]:1:${#words[@]}-2}"; do
		if [[ $wanted ]]; then
			wanted=''
		elif [[ $word == -?* ]]; then
			wanted=$(_strongbox_placeholder "$help" "$word")
		elif [[ $help ]]; then
			operands+=("$word")
		else
			verb+=${verb:+ }$word
			# shellcheck disable=SC2086 # It is one of the verbs, and may be two words.
			grep -qxF -- "$verb" <<<"$verbs" && help=$("$tool" $verb --help)
		fi
	done

	word=${words[-1]}
	if [[ $wanted ]]; then
		_strongbox_value "$tool" "$wanted" "$current"
	elif [[ $word == --*=* ]]; then
		_strongbox_value "$tool" "$(_strongbox_placeholder "$help" "${word%%=*}")" "${word#*=}"
	elif [[ $word == -* && $help ]]; then
		_strongbox_offer "$word" < <(sed -n 's/^  ... \(--[a-z-]*\).*/\1/p' <<<"$help")
	elif [[ $word == -* ]]; then
		_strongbox_value "$tool" '--help|--version' "$word"
	elif [[ $help ]]; then
		help=${help%%$'\n'*}
		read -ra usage <<<"${help#*'[OPTION...]'}"
		word=${usage[${#operands[@]}]-}
		word=${word//[][]/}
		# The name that `open`, `tab open` or `tab add` takes is not open yet.
		[[ ($verb == *open || $verb == "tab add") && $word == NAME ]] ||
			_strongbox_value "$tool" "$word" "$current"
	else
		_strongbox_offer "$current" < <(
			while read -r word rest; do
				[[ $verb ]] || echo "$word"
				[[ $verb == "$word" ]] && echo "$rest"
			done <<<"$verbs" | uniq
		)
	fi
	return 0
}

complete -F _strongbox strongbox
