#!/bin/bash
# Installs Gridmoot, starts a federation of three sites on this machine, and runs a few jobs on it.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh
cargo install --locked --path .
PATH=${CARGO_INSTALL_ROOT:-${CARGO_HOME:-$HOME/.cargo}}/bin:$PATH
unset GRIDMOOT_URL GRIDMOOT_TOKEN

gridmoot down >/dev/null
gridmoot up --detach >/dev/null
echo $'\nCounting primes in six jobs...\n'
jobs=()
for part in 1 2 3 4 5 6; do
    count="seq $((part * 500000 - 499999)) $((part * 500000)) | factor | awk 'NF == 2' | wc -l"
    jobs+=("$(gridmoot submit --name "primes-$part" --cpus 2 --time 5m -- sh -c "$count")")
done
total=0
for job in "${jobs[@]}"; do total=$((total + $(gridmoot logs --follow "$job"))); done
gridmoot jobs --limit 6 2>/dev/null

cat <<NEXT

There are $total primes up to 3,000,000. The federation is still running. Try:

  gridmoot submit --wait -- uname -a
  gridmoot explain ${jobs[0]}
  gridmoot sites
  gridmoot sim compare
  gridmoot down
NEXT
