#!/bin/sh
# Runs the server in bin/ that has this script's name, and kills it on SIGTERM
# or when the lifeline closes. See workspace.go.

# envtest asks for --help to look for old flags. We set the flags ourselves.
[ "$1" = --help ] && exit 0

name=${0##*/}
cd "${0%/*}/.." || exit

# Opening a FIFO for both reading and writing never blocks.
exec 3<>lifeline 4<lifeline 3>&- 5<>running

# A signal must not end this script between the server's start and the trap below.
stopped=
trap 'stopped=1' TERM

# A clean environment: ETCD_*, KUBECONFIG and proxy settings would redirect it.
env -i PATH="$PATH" GOGC="${GOGC-}" GOMEMLIMIT="${GOMEMLIMIT-}" ETCD_UNSUPPORTED_ARCH=arm64 "bin/$name" "$@" >"$name.log" 2>&1 &
server=$!
(read -r _ <&4; kill -KILL $server) &
watcher=$!

# There is no data worth saving, and open watches delay a graceful stop by a minute.
trap 'kill -KILL $server' TERM
[ "$stopped" ] && kill -KILL $server
wait $server
kill -KILL $watcher
wait
