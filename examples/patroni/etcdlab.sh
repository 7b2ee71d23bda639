#!/bin/sh
# Runs an etcdlab command on Patroni and PostgreSQL, as Debian ships them:
#
#   examples/patroni/etcdlab.sh check --traps crash --search 0
#   examples/patroni/etcdlab.sh bench failover --ttl 10s,30s --fault crash --trials 3
#
# The probe asks PostgreSQL and not Patroni's API, because it is the database that takes the writes.
set -eu
PATH=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1):$PATH
if ! command -v patroni >/dev/null || ! command -v postgres >/dev/null; then
  echo "This needs Patroni and PostgreSQL: apt-get install --no-install-recommends patroni postgresql" >&2
  exit 2
fi
exec "${ETCDLAB:-etcdlab}" "$@" \
  --service "$(dirname "$0" | sed 's/[^[:alnum:]/._-]/\\&/g')/node.sh {endpoints} {ttl} {name} {id} {dir} {port} {port2}" \
  --leading 'psql -X -c "" "host=127.0.0.1 port={port2} user=postgres sslmode=disable target_session_attrs=read-write"' \
  --ready 'http://127.0.0.1:{port}/readiness'
