# shellcheck shell=bash
# Completion for gpukeel, gpukeeld and gpukeel-sim. It reads their --help, so it is never out of date.

_gpukeel_commands() {
    "$@" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z][a-z-]*\) .*/\1/p'
}

_gpukeel() {
    local current=${COMP_WORDS[COMP_CWORD]} command=("${COMP_WORDS[0]}") word offered

    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [ "$word" != -- ] || return 0
        ! _gpukeel_commands "${command[@]}" | grep -qxF -- "$word" || command+=("$word")
    done
    if [[ $current == -* ]]; then
        offered=$("${command[@]}" --help 2>/dev/null | sed -n 's/^  \(--[a-z-]*\).*/\1/p')
    else
        offered=$(_gpukeel_commands "${command[@]}")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$offered" -- "$current")
}

complete -o default -F _gpukeel gpukeel gpukeeld gpukeel-sim
