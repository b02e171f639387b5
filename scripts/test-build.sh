#!/usr/bin/env bash
# Runs the tests of the artifact that `make build` left.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

provide_lambda_emulator || fail "the Lambda runtime interface emulator needs Linux, and the SAM CLI from PyPI"
provide_kubernetes || fail "kube-apiserver, etcd and kubectl come from conda-forge; install micromamba, mamba or conda"
resolve_shared
export UNDRIFT_SAM_PYTHON=$cache/sam-python/bin/python
# One at a time, since a deploy builds the artifact again.
cargo test --locked --workspace --test e2e -- --ignored --test-threads 1 the_bootstrap_that_sam_built manual::deploy::
