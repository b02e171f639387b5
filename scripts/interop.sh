#!/usr/bin/env bash
# Runs undrift beside a real Gateway API controller.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

[[ -f ${GATEWAY_CONTROLLER_BIN:-} && -x $GATEWAY_CONTROLLER_BIN ]] ||
  fail "set GATEWAY_CONTROLLER_BIN to an executable of the AWS Gateway API controller"
[[ -n ${UNDRIFT_SHARED:-} ]] ||
  fail "set UNDRIFT_SHARED to a folder with the real CRDs in crds/ and the controller's examples in manifests/"
resolve_shared
provide_kubernetes ||
  fail "install micromamba, mamba or conda, or set KUBEBUILDER_ASSETS to a folder with kube-apiserver and etcd"

exec cargo test --locked --workspace --test interop -- --nocapture --test-threads 1
