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

# Installs the packages after $1 in that folder. False if they cannot be had.
install_from_conda() {
  local installer
  for installer in micromamba mamba conda; do
    command -v "$installer" >/dev/null || continue
    echo "Installing ${*:2} in $1 with $installer"
    # An installer refuses the folder that an interrupted one left.
    rm -rf "$1"
    "$installer" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" && return
    rm -rf "$1"
  done
  return 1
}

has_kubernetes() {
  [[ -x $1/kube-apiserver && -x $1/etcd && -x $1/kubectl ]]
}

# Exports KUBEBUILDER_ASSETS, after installing what it points at if need be. False if that cannot be had.
provide_kubernetes() {
  local prefix=$cache/kubernetes
  if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
    has_kubernetes "$KUBEBUILDER_ASSETS" ||
      fail "KUBEBUILDER_ASSETS is $KUBEBUILDER_ASSETS, which must hold kube-apiserver, etcd and kubectl"
    KUBEBUILDER_ASSETS=$(cd "$KUBEBUILDER_ASSETS" && pwd)
    export KUBEBUILDER_ASSETS
    return
  fi
  has_kubernetes "$prefix/bin" || install_from_conda "$prefix" kubernetes-server=1.34 kubernetes-client=1.34 etcd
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

# Puts the program $1 on the PATH, from conda-forge's package $2 if it is not there. False if it cannot be had.
provide_program() {
  command -v "$1" >/dev/null && return
  [[ -x $cache/$1/bin/$1 ]] || install_from_conda "$cache/$1" "$2" || return
  PATH=$PATH:$cache/$1/bin
}

# Puts Firefox and its driver on the PATH. False if they cannot be had.
provide_firefox() {
  command -v firefox >/dev/null && command -v geckodriver >/dev/null && return
  [[ -d $cache/firefox/lib/gtk-3.0 ]] ||
    install_from_conda "$cache/firefox" firefox geckodriver gtk3 alsa-lib xorg-libxtst || return
  export UNDRIFT_FIREFOX_LIBRARIES=$cache/firefox/lib
  # The first is a script, which the driver does not take for a browser.
  PATH=$cache/firefox/bin/FirefoxApp:$PATH:$cache/firefox/bin
}

has_node() {
  [[ $(node --version 2>/dev/null) =~ ^v([0-9]+) ]] && ((BASH_REMATCH[1] >= 20))
}

# Exports the simulator's folder as UNDRIFT_IAM_SIMULATOR, and puts Node on the PATH. False if they cannot be had.
provide_iam_simulator() {
  local folder=$cache/iam-simulator wanted=tests/e2e/iam-simulator
  if ! has_node || ! command -v npm >/dev/null; then
    [[ -x $cache/node/bin/npm ]] || install_from_conda "$cache/node" nodejs=22 || return
    PATH=$cache/node/bin:$PATH
  fi
  if ! cmp -s "$wanted/package-lock.json" "$folder/installed.json"; then
    echo "Installing the IAM simulator in $folder"
    rm -rf "$folder" && mkdir -p "$folder" && cp "$wanted"/package{,-lock}.json "$folder" &&
      (cd "$folder" && npm ci --ignore-scripts --no-audit --no-fund --loglevel error) &&
      cp "$wanted/package-lock.json" "$folder/installed.json" || return
  fi
  export UNDRIFT_IAM_SIMULATOR=$folder
}

# Prints the home of the Java that Maven runs on. False without Maven, or if that Java is older than 17.
java_of_maven() {
  [[ $(mvn --batch-mode --version 2>/dev/null) =~ Java\ version:\ ([0-9]+)[^$'\n']*runtime:\ ([^$'\n']+) ]] &&
    ((BASH_REMATCH[1] >= 17)) && echo "${BASH_REMATCH[2]}"
}

# Exports JAVA_HOME, the folder of event-ruler's jars, and a Python that can call them. False if they cannot be had.
provide_event_ruler() {
  local folder=$cache/event-ruler wanted=tests/e2e/event-ruler
  if ! JAVA_HOME=$(java_of_maven); then
    [[ -x $cache/java/bin/mvn ]] || install_from_conda "$cache/java" openjdk=17 maven=3.9 || return
    JAVA_HOME=$cache/java/lib/jvm PATH=$cache/java/bin:$PATH
  fi
  export JAVA_HOME
  if ! cmp -s "$wanted/pom.xml" "$folder/installed.xml"; then
    echo "Installing event-ruler in $folder"
    rm -rf "$folder" && mkdir -p "$folder" && cp "$wanted/pom.xml" "$folder" &&
      mvn --batch-mode --quiet --strict-checksums --file "$folder/pom.xml" -Dmaven.repo.local="$folder/repository" \
        org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies -DoutputDirectory="$folder/jars" &&
      cp "$wanted/pom.xml" "$folder/installed.xml" || return
  fi
  provide_python ruler-python "$wanted/requirements.txt" &&
    export UNDRIFT_RULER_JARS=$folder/jars UNDRIFT_RULER_PYTHON=$cache/ruler-python/bin/python
}

# Exports UNDRIFT_LAMBDA_EMULATOR, which comes with the SAM CLI and runs only on Linux. False if it cannot be had.
provide_lambda_emulator() {
  local machine found
  [[ $(uname -s) == Linux ]] && provide_python sam-python scripts/deploy-requirements.txt || return
  machine=$(uname -m)
  found=("$cache"/sam-python/lib/*/site-packages/samcli/local/rapid/aws-lambda-rie-"${machine/aarch64/arm64}")
  [[ -x ${found[0]} ]] && export UNDRIFT_LAMBDA_EMULATOR=${found[0]}
}

# Builds the simulation of the working directory and copies it to $1. The other arguments are Cargo's.
build_simulation() {
  local messages
  messages=$(cargo test --locked --workspace --test simulation --no-run --message-format=json-render-diagnostics "${@:2}")
  cp "$(grep -o '"executable":"[^"]*/simulation-[0-9a-f]*"' <<<"$messages" | cut -d '"' -f 4)" "$1"
}
