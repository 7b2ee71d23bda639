#!/usr/bin/env bash
# Fails if the lock is unsafe, or if it is slower than at the given commit.
#
# usage: gate.sh BASE [flags for etcdlab check]
set -euo pipefail
cd "$(dirname "$0")"

base=${1:?usage: gate.sh BASE}
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/base" "$work/old" "$work/new"
git archive "$base" | tar -x -C "$work/base"

driver='python3 driver.py {endpoints} {ttl}'

etcdlab check --driver "$driver" --format markdown "$@"

# Speed follows the machine, so both sides are measured here, and in turns so that drift hits them alike.
measure() {
  etcdlab bench locks --driver "$driver" --threads 4 --iterations 5 --trials 2 --out "$1" >/dev/null
}
for round in 1 2 3 4; do
  (cd "$work/base" && measure "$work/old/$round.json")
  measure "$work/new/$round.json"
done
# The runners of a CI service are noisy, so the threshold is wide.
etcdlab compare "$work/old" "$work/new" --threshold 30% --format markdown
