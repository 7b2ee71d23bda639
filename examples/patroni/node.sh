#!/bin/sh
# Writes the configuration of one Patroni node, and becomes that node.
set -eu
endpoint=$1 ttl=$2 name=$3 id=$4 dir=$5 api_port=$6 postgres_port=$7

# Patroni wants loop_wait + 2 * retry_timeout <= ttl, and cannot work with a retry_timeout below 2.
loop_wait=2
retry_timeout=$(((ttl - loop_wait) / 2))
if [ "$retry_timeout" -lt 2 ]; then
  echo "a TTL of $ttl s is too short for Patroni" >&2
  exit 2
fi

cd "$dir"
cat >patroni.yml <<END
namespace: $name
scope: example
name: $id
etcd3:
  hosts: $endpoint
  use_proxies: true # Otherwise it would discover etcd's members, and go round the link that etcdlab strikes.
restapi:
  listen: 127.0.0.1:$api_port
  connect_address: 127.0.0.1:$api_port
bootstrap:
  dcs:
    ttl: $ttl
    loop_wait: $loop_wait
    retry_timeout: $retry_timeout
    maximum_lag_on_failover: 1073741824 # A node that was stopped for a while has to be allowed to lead.
  initdb: [no-sync, {auth: trust}, {locale: C}, {wal-segsize: "1"}]
postgresql:
  listen: 127.0.0.1:$postgres_port
  connect_address: 127.0.0.1:$postgres_port
  data_dir: $dir/data
  bin_dir: $(dirname "$(command -v postgres)")
  pgpass: $dir/pgpass
  authentication:
    superuser: {username: postgres}
    replication: {username: postgres}
  basebackup: [no-sync, {checkpoint: fast}]
  parameters: # The data is thrown away, and nothing may stay outside the folder after a SIGKILL.
    fsync: "off"
    shared_buffers: 8MB
    unix_socket_directories: ""
    dynamic_shared_memory_type: mmap
watchdog:
  mode: "off" # It would restart this machine.
END

set -- patroni patroni.yml
if [ "$(id -u)" = 0 ]; then # PostgreSQL refuses to run as root.
  chown -R nobody .
  set -- setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups "$@"
fi
# A PostgreSQL that is killed leaves 56 bytes of System V memory. They go with a namespace, where one is allowed.
if unshare --ipc true 2>/dev/null; then
  set -- unshare --ipc "$@"
elif [ "$(id -u)" != 0 ] && unshare --map-current-user --ipc true 2>/dev/null; then
  set -- unshare --map-current-user --ipc "$@"
fi
HOME=$dir exec "$@"
