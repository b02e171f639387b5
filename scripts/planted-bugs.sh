#!/usr/bin/env bash
# Shows that the seeds which `make test` plays catch each bug in tests/simulation/bugs.
# See docs/internals/simulation.md.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
bugs=("$PWD"/tests/simulation/bugs/*.patch)
copy=$CARGO_TARGET_DIR/planted
simulation=$copy/simulation

# One build has them all: a patch takes effect only while PLANTED names it. The checkout never has any.
rm -rf "$copy" && mkdir -p "$copy"
cp -R Cargo.* benches crates docs events examples infra sandbox src tests "$copy"
cd "$copy"
for bug in "${bugs[@]}"; do
  patch --quiet --strip=1 --fuzz=0 <"$bug" || fail "$bug no longer applies; bring it up to date"
done
cat >>crates/core/src/lib.rs <<'END'
extern crate self as undrift_core;
pub fn planted(bug: &str) -> bool { std::env::var("PLANTED").is_ok_and(|it| it == bug) }
END
# A setting of its own keeps Cargo from taking this build for the checkout's. The dependencies are shared.
build_simulation "$simulation" --config profile.dev.package.undrift-core.codegen-units=255

catch() {
  local name log violation seeds
  name=$(basename "$1" .patch)
  log=$name.log
  PLANTED=$name "$simulation" --nocapture seeds_break >"$log" 2>&1 && fail "no seed caught $name"
  violation=$(grep -m 1 '^BROKEN' "$log") || fail "$name failed, but not by the referee: $(tail "$log")"
  seeds=$(sed -n 's/^play it again with: FIRST_SEED=\([0-9]*\).*/\1/p' "$log" | xargs)
  if [[ -n $seeds ]]; then
    FIRST_SEED=${seeds%% *} SEEDS=1 "$simulation" seeds_break >"$log" 2>&1 || fail "seed ${seeds%% *} fails without $name too"
  fi
  echo "Caught $name, by seed ${seeds:-counts}: ${violation:7:100}"
}

export -f catch fail
export simulation
# shellcheck disable=SC2016
printf '%s\0' "${bugs[@]}" | xargs -0 -n 1 -P "$(getconf _NPROCESSORS_ONLN)" bash -c 'catch "$1"' bash
