#!/usr/bin/env bash
# Records a program 60 times, and shows that `mip diff --fail-over 10%` passes 20 pairs of identical runs and
# fails 20 pairs with a planted regression of 15%.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$(realpath "${MIPTEST_BUILD:-build}")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cc -O2 scripts/check_diff.c -o "$work/network" -lm

record() {
    MIP_STAGES=request,embed,forward,sample MIP_OUTPUT="$work/$1.json" MIP_QUIET=1 LD_PRELOAD="$build/libmip.so" \
        "$work/network" "$2" >/dev/null
}

pairs=20 passed=0 quiet=0 caught=0
for _ in $(seq $pairs); do
    rm -f "$work"/*.json
    record same 200
    record before 200
    record slower 230
    if "$build/mip" diff "$work/before.json" "$work/same.json" --fail-over 10% >"$work/same.txt"; then
        passed=$((passed + 1))
    fi
    if grep -q '^No call got slower or faster' "$work/same.txt"; then
        quiet=$((quiet + 1))
    else
        head -n 1 "$work/same.txt"
    fi
    if ! "$build/mip" diff "$work/before.json" "$work/slower.json" --fail-over 10% >"$work/slower.txt" 2>&1 &&
        grep -q '^Slower: stage request/forward' "$work/slower.txt"; then
        caught=$((caught + 1))
    fi
done

cat "$work/slower.txt"
echo
echo "Identical runs: $passed of $pairs passed the gate, and $quiet showed no change at all"
echo "Planted 15%: $caught of $pairs failed the gate and named forward"
[ $passed = $pairs ] && [ $caught = $pairs ]
