#!/usr/bin/env bash
# Runs every static check.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

provide_python lint-python scripts/lint-requirements.txt tests/e2e/requirements.txt ||
  fail "the linters come from PyPI; install Python 3.10 or later with its venv module"
provide_sam || fail "the SAM CLI comes from PyPI too"
PATH=$cache/lint-python/bin:$PATH

missing=()
provide_program actionlint actionlint=1.7 || missing+=(actionlint)
provide_program tofu opentofu=1 || missing+=(tofu)
if ((${#missing[@]} > 0)); then
  echo "SKIPPED ${missing[*]}: put each on the PATH, or install micromamba, mamba or conda" >&2
  [[ -z ${CI:-} ]] || fail "CI is set, so a skipped check is a failure"
fi
crates=$(mktemp -d)
trap 'rm -rf "$crates"' EXIT

set -x
cargo fmt --all --check
# --all-targets leaves out the targets that have `test = false`.
{
  cargo clippy --locked --workspace --all-targets -- -D warnings
  cargo clippy --locked --workspace --test '*' -- -D warnings
  cargo clippy --locked --workspace --bin undrift-lambda --no-default-features --features cli-dependencies -- -D warnings
} &
clippy=$!
ruff check --no-cache .
ruff format --no-cache --check .
mypy --cache-dir "$cache/mypy" .
shellcheck --external-sources .ci/run scripts/*.sh
git apply --check tests/simulation/bugs/*.patch
for template in infra/{template,monitoring,trail,forwarder}.yaml; do
  cfn-lint "$template"
  # It only reads the file, but wants a Region.
  sam validate --lint --region us-east-1 --template-file "$template"
done
cfn-lint examples/deploy/*.template
! command -v tofu || tofu fmt -check -diff examples/deploy
! command -v actionlint || actionlint .github/workflows/*.yml infra/pipeline.example.yaml
cargo package --locked --workspace --no-verify --allow-dirty --quiet --target-dir "$crates"
python -B scripts/distribution/check_crates.py "$crates/package"
wait "$clippy"
