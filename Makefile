.DEFAULT_GOAL := help
.PHONY: help demo sandbox test planted-bugs soak bench interop lint build test-build dist test-dist test-install deploy undeploy binaries

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: binaries ## Watch hand changes being put back; needs only Rust
	@cargo run --locked --quiet --bin undrift-sandbox -- demo

sandbox: binaries ## Serve examples/ on 127.0.0.1, for changes with your own AWS CLI
	@scripts/sandbox.sh

test: ## Run the tests, installing the tools that they need in ~/.cache/undrift
	@scripts/test.sh

planted-bugs: ## Take safeguards out of a copy, and check that the fault simulation notices each
	@scripts/planted-bugs.sh

soak: ## Run 10,000 seeds of the fault simulation, or SEEDS=n
	@scripts/soak.sh

bench: ## Measure calls, time and memory beside the last release, in 40 minutes; see docs/internals/performance.md
	@scripts/bench.sh

interop: ## Test beside the real controllers; docs/internals/interop.md says what it needs
	@scripts/interop.sh

lint: ## Check the Rust, Python, shell, CloudFormation, workflows and packages
	@scripts/lint.sh

build: ## Build the function with SAM and cargo-lambda; ARCH=arm64 for Graviton
	@scripts/stack.sh build

test-build: build ## Run that artifact in the sandbox and under AWS's emulator, and deploy it to a local account; needs Linux on x86_64
	@scripts/test-build.sh

dist: ## Build into dist/ what installs with no Rust; ARCH='x86_64 arm64' for both. See docs/internals/distribution.md
	@scripts/dist.sh

test-dist: ## Check the checksums in dist/, and run its demo outside the checkout
	@scripts/test-dist.sh

test-install: ## Install the last commit from its git URL and from its packaged crates, and run each demo
	@scripts/test-install.sh

deploy: ## Install or upgrade undrift for CLUSTER=name; MODE=enforce to repair. See docs/install.md
	@scripts/stack.sh deploy

undeploy: ## Remove it from CLUSTER=name, leaving traffic, manifests, the table and the log
	@scripts/stack.sh undeploy

# The sandbox runs the function from beside itself, and `cargo run` would build only one of the two.
binaries:
	@cargo build --locked --workspace
