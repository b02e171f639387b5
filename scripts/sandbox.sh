#!/usr/bin/env bash
# Serves examples/ until interrupted, and says how to use it.
set -euo pipefail
cd "$(dirname "$0")/.."

folder=$(mktemp -d)
cargo run --locked --quiet --bin undrift-sandbox -- serve --manifests examples --env-file "$folder/sandbox.env" &
server=$!
trap 'kill "$server" 2>/dev/null || true; wait "$server" || true; rm -rf "$folder"' EXIT
trap 'exit 0' INT TERM

until [[ -f $folder/sandbox.env ]]; do
  kill -0 "$server" 2>/dev/null || exit 1
  sleep 0.2
done

cat <<TEXT

In another terminal, with AWS CLI 2.13 or 1.29 or later, turn a service's authentication off:

  set -a; . $folder/sandbox.env; set +a
  cart=\$(aws vpc-lattice list-services --query "items[?name=='cart-shop'].id" --output text)
  aws vpc-lattice update-service --service-identifier "\$cart" --auth-type NONE

A moment later it is AWS_IAM again, and undrift's message appears in this terminal:

  aws vpc-lattice get-service --service-identifier "\$cart" --query authType

Ctrl-C stops the sandbox.
TEXT
wait "$server"
