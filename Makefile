.DEFAULT_GOAL := help
.PHONY: help demo sandbox test interop lint binaries

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-8s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: binaries ## Watch hand changes being put back; needs only Rust
	@cargo run --locked --quiet --bin undrift-sandbox -- demo

sandbox: binaries ## Serve examples/ on 127.0.0.1, for changes with your own AWS CLI
	@scripts/sandbox.sh

test: ## Run the tests, installing kube-apiserver, etcd, boto3 and moto in ~/.cache/undrift
	@scripts/test.sh

interop: ## Test beside the real controllers; docs/interop.md says what it needs
	@scripts/interop.sh

lint: ## Check the Rust, Python, shell and CloudFormation
	@scripts/lint.sh

# The sandbox runs the function from beside itself, and `cargo run` would build only one of the two.
binaries:
	@cargo build --locked --workspace
