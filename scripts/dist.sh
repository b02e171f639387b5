#!/usr/bin/env bash
# Builds into dist/ what installs with no Rust. See docs/internals/distribution.md.
#
#   ARCH              The function's architectures, separated by spaces: x86_64, the default, and arm64.
#   UNDRIFT_LAMBDA    The function to ship, in place of what `make build` makes.
#   UNDRIFT_PROGRAMS  A folder with undrift, undrift-lambda and undrift-sandbox, if those are built already.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

provide_sam || fail "the SAM CLI and cargo-lambda come from PyPI; install Python 3.10 or later with its venv module"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

bootstraps=()
if [[ -n ${UNDRIFT_LAMBDA:-} ]]; then
  bootstraps=("$UNDRIFT_LAMBDA")
else
  for architecture in ${ARCH:-x86_64}; do
    make --no-print-directory build ARCH="$architecture"
    cp .aws-sam/build/Function/bootstrap "$scratch/$architecture"
    bootstraps+=("$scratch/$architecture")
  done
fi
if [[ -z ${UNDRIFT_PROGRAMS:-} ]]; then
  cargo build --locked --workspace --profile optimized
  UNDRIFT_PROGRAMS=${CARGO_TARGET_DIR:-target}/optimized
fi

version=$("$UNDRIFT_PROGRAMS/undrift" --version)
python -B scripts/distribution/assemble.py --output "$scratch/dist" --version "${version#undrift }" \
  --bootstraps "${bootstraps[@]}" --programs "$UNDRIFT_PROGRAMS" --platform "$(rustc --print host-tuple)"
rm -rf dist
mv "$scratch/dist" dist
ls -l dist
