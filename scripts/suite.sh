#!/bin/sh
# Runs one part of the regression suite with this tree's etcdlab: suite.sh PART FOLDER [TRIALS]
set -eu
etcdlab=$(dirname "$0")/../bin/etcdlab
part=$1 folder=$2 trials=${3:-8}
mkdir -p "$folder"

# A finding (1) or an unfinished case (3) is in the file, for compare to report.
bench() {
	name=$1
	shift
	file=$folder/$name.json
	n=1
	while [ -e "$file" ]; do n=$((n + 1)) file=$folder/$name-$n.json; done
	"$etcdlab" bench "$@" --out "$file" >/dev/null || [ -s "$file" ]
}

case $part in
speed)
	bench free locks --lock queue,rw --threads 1 --iterations 300 --hold 0 --reads 0 --trials "$trials"
	bench contended locks --lock queue --threads 20 --iterations 5 --hold 5ms --trials "$trials"
	bench shared locks --lock rw --threads 20 --iterations 10 --hold 5ms --reads 0.5 --seed 1 --trials "$trials"
	# One thread makes as many requests on any machine. Those of 200 share batches, so only their speed gates.
	bench names locks --lock queue --names 1000000000 --sessions 1 --threads 1,200 --iterations 50 --hold 0 --trials "$trials"
	;;
faults)
	bench crash crash --lock cas,queue,rw --ttl 3s --phase renewal --trials 12
	bench fencing fencing --lock queue,rw --ttl 3s --pause 5s --trials 1
	bench failover failover --election election --ttl 3s --phase renewal --trials 12
	;;
*)
	echo "suite.sh: the parts are speed and faults" >&2
	exit 2
	;;
esac
