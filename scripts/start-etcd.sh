#!/bin/sh
# Runs a throw-away etcd in the foreground. Flags are those of "etcdlab up".
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
make -s -C "$root" build >&2
exec "$root/bin/etcdlab" up "$@"
