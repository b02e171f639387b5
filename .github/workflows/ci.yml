name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Install Rust, and put the runner's conda on the PATH
        run: |
          rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
          rustup default 1.95
          echo "$CONDA/condabin" >>"$GITHUB_PATH"
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cargo/registry
            ~/.cache/undrift/target
          key: cargo-1.95-${{ hashFiles('Cargo.lock', '**/Cargo.toml') }}
          restore-keys: cargo-1.95-
      - run: .ci/run
        env:
          CARGO_INCREMENTAL: "0"
