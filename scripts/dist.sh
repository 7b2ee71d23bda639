#!/bin/sh
# Builds the release archives and their checksums: dist.sh VERSION
set -eu
cd "$(dirname "$0")/.."
version=${1:?"no version; outside a git clone, use make dist VERSION=..."}
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
rm -rf dist && mkdir dist
cp -R LICENSE README.md docs examples deploy "$stage"

for os in linux darwin; do
	for arch in amd64 arm64; do
		CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$stage/etcdlab" ./cmd/etcdlab
		tar -czf "dist/etcdlab_${version}_${os}_$arch.tar.gz" -C "$stage" etcdlab LICENSE README.md docs examples deploy
	done
done
cd dist && shasum -a 256 ./*.tar.gz | sed 's| \./| |' >checksums.txt
