name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    # The command line needs a glibc as new as the one that it was linked with, and Debian 12's is older than the runner's.
    container: rust:1.95-bookworm
    timeout-minutes: 180
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check that the tag is the version in Cargo.toml
        run: |
          package=$(cargo pkgid)
          test "$GITHUB_REF_NAME" = "v${package##*[#@]}"
      - name: Install the tools
        run: |
          apt-get update
          apt-get install --yes python3-venv unzip
          rustup target add aarch64-unknown-linux-gnu
      - run: make dist ARCH='x86_64 arm64'
      - run: make test-dist
      - uses: actions/upload-artifact@v6
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  # Apart from the build, so that no dependency's build script runs beside a token that can write.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: dist
          path: dist
      - name: Attach the files to the tag's release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          if gh release view "$GITHUB_REF_NAME" >/dev/null 2>&1; then
            gh release upload --clobber "$GITHUB_REF_NAME" dist/*
          else
            gh release create --verify-tag --generate-notes "$GITHUB_REF_NAME" dist/*
          fi
