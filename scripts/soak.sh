#!/usr/bin/env bash
# The fault simulation at full length. docs/internals/simulation.md says what it shows.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

seeds=${SEEDS:-10000}
first=${FIRST_SEED:-0}
batch=250
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

add_up() {
  awk -F '\t' '$1 ~ /count$/ { sum[$2] += $3 } END { for (what in sum) printf "%10d  %s\n", sum[what], what }' "$@" | sort -k 2
}

# Runs the tests whose names have $2, and shows their output only if they fail.
run() {
  "$scratch/simulation" --nocapture "$2" >"$scratch/$1.log" 2>&1 || {
    cat "$scratch/$1.log"
    return 255
  }
}

play_seeds() {
  echo "Playing $seeds seeds from $first"
  export -f run
  export scratch batch end=$((first + seeds))
  # In processes, since the SDK's threads would share one allowance of retries.
  # shellcheck disable=SC2016
  seq "$first" "$batch" $((end - 1)) | xargs -P "$(getconf _NPROCESSORS_ONLN)" -I {} \
    bash -c 'FIRST_SEED=$1 SEEDS=$((end - $1 < batch ? end - $1 : batch)) run "seeds-$1" seeds_break' bash {}
  add_up "$scratch"/seeds-*.log
}

strike_each_call() {
  echo "Killing the function after each call, and failing each read"
  STRIDE=1 run strikes whichever_call
  add_up "$scratch/strikes.log"
}

build_simulation "$scratch/simulation" --profile optimized
strike_each_call
play_seeds
