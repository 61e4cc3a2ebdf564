#!/bin/bash
# Checks the systemd units and the alert rules with their own tools.
set -euo pipefail
cd "$(dirname "$0")"

units=$(mktemp -d)
trap 'rm -r "$units"' EXIT
for unit in systemd/*.service; do # the check insists that the program is installed
    sed 's|/usr/local/bin/gridmoot|/bin/true|' "$unit" >"$units/${unit##*/}"
done
# It exits 0 after most complaints.
complaints=$(systemd-analyze verify "$units"/*.service 2>&1 | grep gridmoot || true)
[ -z "$complaints" ] || { echo "$complaints" >&2; exit 1; }

promtool check rules prometheus/alerts.yaml
promtool test rules prometheus/alerts.test.yaml
