# shellcheck shell=bash
# What the scripts share. They run from the repository's root.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/undrift

fail() {
  echo "error: $*" >&2
  exit 1
}

# Makes UNDRIFT_SHARED absolute, since each package's tests run in its own folder.
resolve_shared() {
  if [[ -z ${UNDRIFT_SHARED:-} ]]; then
    unset UNDRIFT_SHARED
    return
  fi
  [[ -d $UNDRIFT_SHARED/crds ]] || fail "UNDRIFT_SHARED is $UNDRIFT_SHARED, which has no crds/ folder"
  UNDRIFT_SHARED=$(cd "$UNDRIFT_SHARED" && pwd)
  export UNDRIFT_SHARED
}

has_kubernetes() {
  [[ -x $1/kube-apiserver && -x $1/etcd && -x $1/kubectl ]]
}

# Exports KUBEBUILDER_ASSETS, after installing what it points at if need be. False if that cannot be had.
provide_kubernetes() {
  local prefix=$cache/kubernetes installer
  if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
    has_kubernetes "$KUBEBUILDER_ASSETS" ||
      fail "KUBEBUILDER_ASSETS is $KUBEBUILDER_ASSETS, which must hold kube-apiserver, etcd and kubectl"
    KUBEBUILDER_ASSETS=$(cd "$KUBEBUILDER_ASSETS" && pwd)
    export KUBEBUILDER_ASSETS
    return
  fi
  for installer in micromamba mamba conda; do
    if ! has_kubernetes "$prefix/bin" && command -v "$installer" >/dev/null; then
      echo "Installing kube-apiserver, etcd and kubectl in $prefix with $installer"
      # An installer refuses the folder that an interrupted one left.
      rm -rf "$prefix"
      "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
        kubernetes-server=1.34 kubernetes-client=1.34 etcd || rm -rf "$prefix"
    fi
  done
  has_kubernetes "$prefix/bin" && export KUBEBUILDER_ASSETS=$prefix/bin
}

# Keeps the virtual environment $cache/$1 in step with the requirements in the files after it.
# False if it cannot be had.
provide_python() {
  local environment=$cache/$1 requirements
  shift
  requirements=$(cat "$@")
  if [[ -x $environment/bin/python && $(cat "$environment/installed.txt" 2>/dev/null) == "$requirements" ]]; then
    return
  fi
  command -v python3 >/dev/null || return
  echo "Installing Python packages in $environment"
  python3 -m venv --clear "$environment" &&
    echo "$requirements" >"$environment/wanted.txt" &&
    "$environment/bin/pip" install --quiet --disable-pip-version-check --requirement "$environment/wanted.txt" &&
    mv "$environment/wanted.txt" "$environment/installed.txt"
}

# Puts the SAM CLI, cargo-lambda and a Python with boto3 on the PATH. False if they cannot be had.
provide_sam() {
  export SAM_CLI_TELEMETRY=${SAM_CLI_TELEMETRY:-0}
  provide_python sam-python scripts/deploy-requirements.txt && PATH=$cache/sam-python/bin:$PATH
}

# Builds the simulation of the working directory and copies it to $1. The other arguments are Cargo's.
build_simulation() {
  local messages
  messages=$(cargo test --locked --workspace --test simulation --no-run --message-format=json-render-diagnostics "${@:2}")
  cp "$(grep -o '"executable":"[^"]*/simulation-[0-9a-f]*"' <<<"$messages" | cut -d '"' -f 4)" "$1"
}
