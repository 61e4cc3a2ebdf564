#!/bin/bash
# Installs the linters, and runs each on the code in its language.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=$PWD/target/lint
each() { git ls-files -z "$1" | xargs -0 "${@:2}"; }

scripts/setup.sh cppcheck prometheus python3-venv shellcheck systemd
command -v npm >/dev/null || scripts/setup.sh npm
/usr/bin/python3 -m venv "$tools"
"$tools/bin/pip" install --quiet 'mypy==1.*' 'ruff==0.14.*' 'sqlfluff==4.*'
npm install --silent --prefix "$tools" stylelint@16 stylelint-config-recommended@17

each '*.sh' shellcheck .ci/run
each '*.py' "$tools/bin/ruff" check --no-cache
each '*.py' "$tools/bin/mypy" --strict --ignore-missing-imports --disable-error-code=import-untyped --cache-dir=/dev/null
each 'migrations/*.sql' "$tools/bin/sqlfluff" lint
each '*.c' cppcheck --quiet --enable=warning,portability --error-exitcode=1
each '*.css' "$tools/node_modules/.bin/stylelint" --config-basedir "$tools"
deploy/check.sh
rustfmt --edition 2024 --check scripts/tes-clients/crate/main.rs
cargo fmt --all --check
cargo clippy --locked --workspace --all-targets -- -D warnings
