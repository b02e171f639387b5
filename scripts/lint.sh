#!/usr/bin/env bash
# Runs every static check.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

provide_python lint-python scripts/lint-requirements.txt tests/e2e/requirements.txt ||
  fail "the linters come from PyPI; install Python 3.10 or later with its venv module"
PATH=$cache/lint-python/bin:$PATH

set -x
cargo fmt --all --check
# --all-targets leaves out the targets that have `test = false`.
cargo clippy --locked --workspace --all-targets -- -D warnings
cargo clippy --locked --workspace --test '*' -- -D warnings
ruff check --no-cache .
ruff format --no-cache --check .
mypy --strict --cache-dir "$cache/mypy" .
shellcheck --external-sources .ci/run scripts/*.sh
cfn-lint infra/template.yaml infra/forwarder.yaml
