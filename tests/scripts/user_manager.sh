#!/bin/sh
# Runs a systemd user manager in a control group of its own, until stdin closes. The mounts are
# private to it, so the machine need not have booted with systemd. Run it under `unshare --mount`.
set -eu
mkdir cgroups
mount -t cgroup2 none cgroups
group=$(mktemp -d "cgroups$(sed -n 's/^0:://p' /proc/self/cgroup)/termlink-XXXXXX")

sh -ec 'echo $$ >"$1/cgroup.procs"; shift; exec unshare --mount --cgroup sh -ec "$1"' sh "$group" '
  mount -t cgroup2 none /sys/fs/cgroup
  mount -t tmpfs none /run
  mkdir -p /run/systemd/system
  exec /lib/systemd/systemd --user --log-target=console' &

cat >/dev/null
kill $!
wait
find "$group" -depth -type d -delete
