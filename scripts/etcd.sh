#!/usr/bin/env bash
# Puts an etcd server of the given version at bin/etcd-VERSION, for make test-versions.
set -euo pipefail
cd "$(dirname "$0")/.."
target=$PWD/bin/etcd-$1
mkdir -p bin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

build() {
  cd "$work"
  go mod init etcd
  go get "go.etcd.io/etcd/server/v3@$1"
  CGO_ENABLED=0 go build -o "$target" go.etcd.io/etcd/server/v3
}

case $1 in
3.4)
  # 3.4 is no Go module that builds today. Debian 12 has it; installing that would start a service.
  cd "$work"
  apt-get download -q etcd-server
  dpkg -x ./*.deb .
  if ! usr/bin/etcd --version | grep '^etcd Version: 3\.4\.'; then
    echo "this system's etcd-server package is not 3.4; put a 3.4 server at $target" >&2
    exit 1
  fi
  mv usr/bin/etcd "$target"
  ;;
3.5.4) build v3.5.4 ;; # the last release that a cancelled transaction can crash
3.5) build v3.5.37 ;;
3.6) build v3.6.18 ;;
3.7) CGO_ENABLED=0 go build -o "$target" go.etcd.io/etcd/server/v3 ;;
*)
  echo "etcd $1 is not one of 3.4, 3.5.4, 3.5, 3.6 and 3.7" >&2
  exit 2
  ;;
esac
