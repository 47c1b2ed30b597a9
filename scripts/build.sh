#!/bin/sh
# Usage: scripts/build.sh OUTPUT
# Builds the static, stripped binary. The Makefile, the archives and the
# Dockerfile all come through here. GOOS, GOARCH and VERSION are honoured.
set -eu

# The tag leaves out gRPC's debug pages, whose templates would make the binary 4 MB larger.
CGO_ENABLED=0 exec go build -tags grpcnotrace -trimpath -ldflags "-s -w -X main.version=${VERSION:-dev}" -o "$1" ./cmd/shardcar
