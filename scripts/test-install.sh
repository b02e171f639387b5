#!/usr/bin/env bash
# Installs the last commit outside the checkout, from its git URL and from its packaged crates, and runs each demo.
set -euo pipefail
cd "$(dirname "$0")/.."

checkout=$PWD
target=${INSTALL_TARGET_DIR:-${CARGO_TARGET_DIR:-$PWD/target}/install}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Not optimised, and alike for a package with the workspace's profiles and one without, so that they share dependencies.
install() {
  cargo install --locked --debug --target-dir "$target" \
    --config profile.dev.opt-level=0 --config profile.dev.debug=false --config profile.dev.incremental=false \
    --config 'profile.dev.package."*".debug-assertions=false' "$@"
}

try() {
  "$1/bin/undrift" --version
  "$1/bin/undrift-sandbox" demo
}

# Verifying would compile the AWS SDK once for each crate. The installs below compile them all.
cargo package --locked --workspace --no-verify --quiet --target-dir "$scratch"
cd "$scratch"

install --root from-git --git "file://$checkout" undrift undrift-sandbox
try from-git

# The crates ask the registry for one another, and are not in it.
patches=()
for crate in package/*.crate; do
  tar -xzf "$crate"
  folder=$(basename "$crate" .crate)
  name=${folder%%-[0-9]*}
  mv "$folder" "$name"
  [[ ! -d $checkout/crates/${name#undrift-} ]] || patches+=(--config "patch.crates-io.$name.path='$PWD/$name'")
done
install --root from-crates --path undrift "${patches[@]}"
install --root from-crates --path undrift-sandbox "${patches[@]}"
try from-crates
