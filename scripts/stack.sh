#!/usr/bin/env bash
# Builds, deploys or undeploys the stack, after installing the SAM CLI and cargo-lambda.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

provide_sam || fail "the SAM CLI and cargo-lambda come from PyPI; install Python 3.10 or later with its venv module"
exec python scripts/deploy/main.py "$1"
