#!/bin/bash
# Installs what the tests need, and runs them. Arguments go to `cargo test`.
# Tests on real batch systems need root, and tests on public traces need GRIDMOOT_TEST_DATA; both say when they skip.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh bubblewrap chromium chromium-driver curl iproute2
cargo test --locked --workspace --no-fail-fast "$@"
