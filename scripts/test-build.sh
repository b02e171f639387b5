#!/usr/bin/env bash
# Runs the tests of the artifact that `make build` left.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

provide_lambda_emulator || fail "the Lambda runtime interface emulator needs Linux, and the SAM CLI from PyPI"
cargo test --locked --workspace --test e2e -- --ignored the_bootstrap_that_sam_built
