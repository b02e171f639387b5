#!/usr/bin/env bash
# Uses what `make dist` left as someone would who has only that: outside the checkout, and with no Rust on the PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

[[ -f dist/SHA256SUMS ]] || fail "there is no dist/SHA256SUMS; run \`make dist\` first"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp dist/* "$scratch"
cd "$scratch"

demo() {
  env -i PATH=/usr/bin:/bin HOME="$scratch" "$programs/undrift-sandbox" demo
}

shasum --algorithm 256 --check --strict SHA256SUMS
archive=$(echo undrift-*.tar.gz)
programs=$scratch/${archive%.tar.gz}
tar -xzf "$archive"
"$programs/undrift" --version
demo

zip=$(echo undrift-lambda-*-"$(uname -m | sed s/aarch64/arm64/)".zip)
if [[ $(uname) == Linux && -f $zip ]]; then
  echo "Again, with the function from $zip"
  unzip -q "$zip"
  mv bootstrap "$programs/undrift-lambda"
  demo
else
  echo "Not run: the function's zip, which is not for this machine"
fi
