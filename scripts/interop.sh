#!/usr/bin/env bash
# Runs undrift beside each real controller that it is given.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

[[ -n ${GATEWAY_CONTROLLER_BIN:-}${LOAD_BALANCER_CONTROLLER_BIN:-} ]] ||
  fail "set GATEWAY_CONTROLLER_BIN to the AWS Gateway API Controller, LOAD_BALANCER_CONTROLLER_BIN to the" \
    "AWS Load Balancer Controller, or both"
for variable in GATEWAY_CONTROLLER_BIN LOAD_BALANCER_CONTROLLER_BIN; do
  binary=${!variable:-}
  [[ -z $binary || (-f $binary && -x $binary) ]] || fail "$variable is $binary, which is not an executable"
done
[[ -n ${UNDRIFT_SHARED:-} ]] ||
  fail "set UNDRIFT_SHARED to a folder with the real CRDs in crds/ and the controllers' examples in manifests/"
resolve_shared
provide_kubernetes ||
  fail "install micromamba, mamba or conda, or set KUBEBUILDER_ASSETS to a folder with kube-apiserver and etcd"

# Runs a command where there is no interface but loopback.
isolated() {
  local namespaces=(--net)
  ((EUID == 0)) || namespaces+=(--user --map-root-user)
  unshare "${namespaces[@]}" sh -c 'ip link set lo up && exec "$@"' sh "$@"
}

confine_lattice=()
if isolated true 2>/dev/null; then
  confine_lattice=(isolated)
elif [[ ${GATEWAY_CONTROLLER_VERSION:-v2.1.3} != v2.1.3 ]]; then
  fail "older releases of the Gateway API Controller ignore AWS_ENDPOINT_URL, so they run only in a network" \
    "namespace, and \`unshare\` and \`ip\` could not make one"
fi
if [[ -n ${LOAD_BALANCER_CONTROLLER_BIN:-} ]]; then
  isolated true ||
    fail "the Load Balancer Controller listens on every interface, so it runs only in a network namespace," \
      "and \`unshare\` and \`ip\` could not make one"
  command -v openssl >/dev/null || fail "install openssl, which makes the certificate of the controller's webhook"
fi

# `make bench` runs only the baselines, and with an optimised sandbox.
suite=(cargo test --locked --workspace --test interop)
lattice=(--skip accelerator:: --skip load_balancer:: --skip baseline::)
accelerator=(accelerator:: load_balancer:: --skip baseline::)
if [[ ${1:-} == baselines ]]; then
  suite+=(--profile optimized --quiet)
  lattice=(baseline:: --skip accelerator:: --skip load_balancer::)
  accelerator=(accelerator::baseline:: load_balancer::baseline::)
fi
# Crates cannot be fetched from inside the namespace.
"${suite[@]}" --no-run

status=0
if [[ -n ${GATEWAY_CONTROLLER_BIN:-} ]]; then
  ${confine_lattice[@]+"${confine_lattice[@]}"} "${suite[@]}" --offline -- --nocapture --test-threads 1 "${lattice[@]}" || status=$?
fi
if [[ -n ${LOAD_BALANCER_CONTROLLER_BIN:-} ]]; then
  isolated "${suite[@]}" --offline -- --nocapture --test-threads 1 "${accelerator[@]}" || status=$?
fi
[[ -n ${GATEWAY_CONTROLLER_BIN:-} ]] || echo "Not run: the Lattice suite, which needs GATEWAY_CONTROLLER_BIN"
[[ -n ${LOAD_BALANCER_CONTROLLER_BIN:-} ]] ||
  echo "Not run: the Global Accelerator and load balancer suites, which need LOAD_BALANCER_CONTROLLER_BIN"
exit "$status"
