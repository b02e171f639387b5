#!/usr/bin/env bash
# Runs every test whose tools can be had, and names those that it could not run.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

resolve_shared
skips=()
excuses=()

# Takes why, and then the modules of tests/e2e that cannot run.
skip() {
  local module
  excuses+=("tests/e2e (${*:2}): $1")
  for module in "${@:2}"; do
    skips+=(--skip "$module::")
  done
}

provide_kubernetes || skip "no kube-apiserver, etcd and kubectl.
    Install micromamba, mamba or conda, or set KUBEBUILDER_ASSETS to a folder that holds them." \
  adopt api_versions cluster deploy drift karpenter manual rights serve

if provide_python test-python tests/e2e/requirements.txt; then
  export UNDRIFT_PYTHON=$cache/test-python/bin/python
else
  skip "no AWS CLI, boto3 and moto.
    Install Python 3.10 or later with its venv module, and let pip reach PyPI." browser distribution drift load_balancers manual serve stacks state
fi

if provide_python sam-python scripts/deploy-requirements.txt; then
  export UNDRIFT_SAM_PYTHON=$cache/sam-python/bin/python
else
  skip "no SAM CLI, which comes from PyPI too." deploy distribution stacks
fi

provide_iam_simulator || skip "no IAM simulator.
    Install Node 20 or later, or micromamba, mamba or conda, and let npm reach its registry." iam

provide_event_ruler || skip "no event-ruler.
    Install Maven and Java 17 or later, or micromamba, mamba or conda, and let Maven and pip reach their registries." \
  patterns

{ command -v git >/dev/null && provide_program kustomize kustomize=5 && provide_program helm kubernetes-helm=3; } ||
  skip "no git, kustomize and helm.
    Put each on the PATH, or install git and one of micromamba, mamba and conda." adopt manual repository

provide_firefox || skip "no Firefox and geckodriver.
    Put both on the PATH, or install micromamba, mamba or conda." browser

provide_lambda_emulator || skip "no Lambda runtime interface emulator. It needs Linux and the SAM CLI." emulator

UNDRIFT_SKIP_LOG=$(mktemp)
export UNDRIFT_SKIP_LOG
# The scenarios note here what they asked of IAM, and tests/e2e puts that to the simulator.
UNDRIFT_ACCESS_LOG=$(mktemp)
export UNDRIFT_ACCESS_LOG
trap 'rm -f "$UNDRIFT_SKIP_LOG" "$UNDRIFT_ACCESS_LOG"' EXIT

# Runs a command, prints how long it took, and notes if it failed.
status=0
timed() {
  local began=$SECONDS
  "$@" || status=$?
  echo "$((SECONDS - began)) s: $*"
}

# One test runs the sandbox's binary, which `cargo test --test e2e` does not build.
cargo build --locked --workspace
# Many scenarios wait on real timers, so more of them run at once than there are cores.
RUST_TEST_THREADS=${RUST_TEST_THREADS:-10} timed cargo test --locked --workspace --no-fail-fast
# Each of these may start an API server, so more at once would only starve one another.
timed cargo test --locked --workspace --test e2e -- --test-threads 2 ${skips[@]+"${skips[@]}"}

if [[ -s $UNDRIFT_SKIP_LOG ]]; then
  echo
  sort -u "$UNDRIFT_SKIP_LOG" | sed 's/^/  SKIPPED /'
  echo "$(sort -u "$UNDRIFT_SKIP_LOG" | wc -l | xargs) checks on third-party data were skipped: UNDRIFT_SHARED is not set."
fi
if ((${#excuses[@]} > 0)); then
  {
    echo
    echo "=========================== SOME TESTS DID NOT RUN ==========================="
    printf '  SKIPPED %s\n' "${excuses[@]}"
    echo "=============================================================================="
  } >&2
  [[ -z ${CI:-} ]] || fail "CI is set, so skipped tests are a failure"
fi
exit "$status"
