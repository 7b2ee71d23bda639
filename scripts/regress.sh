#!/bin/sh
# Compares this tree with the committed baseline, or with a commit measured now: regress.sh [REF]
set -eu
cd "$(dirname "$0")/.."
out=results/local/regress
rm -rf $out $out.md

if [ -z "${1:-}" ]; then
	scripts/suite.sh speed $out/new
	# The baseline's speeds are those of another day, even on the same machine.
	set -- results/baseline $out/new --portable
else
	commit=$(git rev-parse --verify --quiet --end-of-options "$1^{commit}") || {
		echo "regress.sh: no commit is named $1; fetch it first" >&2
		exit 2
	}
	base=$(mktemp -d)
	trap 'rm -rf "$base"' EXIT
	trap 'exit 130' INT TERM
	git archive "$commit" | tar -x -C "$base"
	# Older suites also measure handoff, which is queue under another name.
	sed -i.orig 's/,handoff//' "$base/scripts/suite.sh"
	make -s -C "$base" build
	# The two take turns, so that a machine whose speed drifts hits them alike.
	for _ in 1 2 3 4; do
		"$base/scripts/suite.sh" speed $out/old 2
		scripts/suite.sh speed $out/new 2
	done
	"$base/scripts/suite.sh" faults $out/old
	set -- $out/old $out/new
fi
scripts/suite.sh faults $out/new

bin/etcdlab compare "$@" --format markdown >$out.md || true
bin/etcdlab compare "$@"
