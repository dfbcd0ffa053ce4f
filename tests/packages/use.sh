#!/bin/bash
# What a new user tries first, with the gpukeel that is in PATH: a saved log, and the demo.
set -euo pipefail
here=$(dirname "$0")

wait_for() {
    for _ in {1..600}; do
        ! "$@" || return 0
        sleep 0.1
    done
    echo "timed out waiting for: $*" >&2
    return 1
}

try_it() {
    local output demo
    output=$(mktemp)
    gpukeel diagnose "$here/kernel.log" || [ $? = 2 ]
    gpukeel demo --listen 127.0.0.1:0 --pace 1s >"$output" 2>&1 &
    demo=$!
    wait_for grep -q 'Xid' "$output" || { cat "$output" && false; }
    kill "$demo"
    wait "$demo"
    cat "$output"
}

[ "${BASH_SOURCE[0]}" != "$0" ] || try_it
