#!/usr/bin/env bash
# Prints the figures of docs/internals/performance.md and docs/internals/cost.md,
# for the function that ships and for the last release.
# It takes about 40 minutes after the builds, and about 6 GB of memory.
#
#   FIGURES          The parts to run, separated by commas. All by default: size, repairs, start, events,
#                    accelerators, ticks, lost, foreign, sweeps, clusters and controllers.
#   MOST_ROUTES      Shrinks the estates of ticks, lost, foreign, sweeps and clusters, for a quick try.
#   BASELINE         The commit to compare with.
#   BASELINE_LAMBDA  Its function, if that is built already.
#   UNDRIFT_LAMBDA   The function to measure, in place of what `make build` makes.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

[[ $(uname) == Linux ]] || fail "the benchmark reads memory from /proc, so it needs Linux"
export BASELINE=${BASELINE:-4d45668}

# Keeps only the binary, in $2.
build_commit() (
  source=$(mktemp -d "$2.XXXXXX")
  trap 'rm -rf "$source"' EXIT
  git archive "$1" | tar -x -C "$source"
  cd "$source"
  cargo build --locked --release --bin undrift-lambda --target-dir target
  mv target/release/undrift-lambda "$2"
)

if [[ -z ${BASELINE_LAMBDA:-} ]]; then
  commit=$(git rev-parse --quiet --verify "$BASELINE^{commit}") ||
    fail "this clone has no commit $BASELINE; fetch it, or set BASELINE or BASELINE_LAMBDA"
  export BASELINE_LAMBDA=$cache/baselines/$commit
  mkdir -p "$cache/baselines"
  [[ -x $BASELINE_LAMBDA ]] || build_commit "$commit" "$BASELINE_LAMBDA"
fi
if [[ -z ${UNDRIFT_LAMBDA:-} ]]; then
  ARCH=$(uname -m | sed s/aarch64/arm64/) scripts/stack.sh build
  export UNDRIFT_LAMBDA=.aws-sam/build/Function/bootstrap
fi

# Nothing may be compiled while the clock runs, so the suite that measures the controllers is built now.
targets=(--bench figures)
[[ -z ${GATEWAY_CONTROLLER_BIN:-}${LOAD_BALANCER_CONTROLLER_BIN:-} ]] || targets+=(--test interop)
messages=$(cargo test --locked --workspace --profile optimized --no-run --message-format=json-render-diagnostics "${targets[@]}")
# Not through Cargo, whose variables would make the suite's own Cargo build the dependencies again.
exec "$(grep -o '"executable":"[^"]*/figures-[0-9a-f]*"' <<<"$messages" | cut -d '"' -f 4)"
