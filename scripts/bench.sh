#!/usr/bin/env bash
# Prints the figures of docs/performance.md.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

[[ $(uname) == Linux ]] || fail "the benchmark reads memory from /proc, so it needs Linux"
provide_python test-python tests/e2e/requirements.txt ||
  fail "install Python 3.10 or later with its venv module, and let pip reach PyPI"
UNDRIFT_PYTHON=$cache/test-python/bin/python cargo bench --locked --workspace --bench figures

if [[ -n ${GATEWAY_CONTROLLER_BIN:-}${LOAD_BALANCER_CONTROLLER_BIN:-} ]]; then
  scripts/interop.sh baselines
else
  echo "No controller was measured. Set GATEWAY_CONTROLLER_BIN or LOAD_BALANCER_CONTROLLER_BIN for that."
fi
