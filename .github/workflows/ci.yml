name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # Together these are `.ci/run`. Stages that share a build share a job.
  stages:
    name: ${{ matrix.name }}
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: tests
            ci: test
          - name: lints
            ci: format clippy python workflows dependencies docs features released
          - name: check
            ci: check
            conformance: tensorflow anndata opencv pytorch prometheus install
          - name: peers
            conformance: scanpy operations transformers mlflow tensorboard s3 mpi chromium
          - name: python
            conformance: python
          - name: emulator
            ci: cuda
            conformance: cuda nccl gpu-kit
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # for the released commit
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.name }}
      - if: matrix.ci
        run: .ci/run ci ${{ matrix.ci }}
      - if: matrix.conformance
        run: .ci/run conformance ${{ matrix.conformance }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && matrix.name == 'check' }}
        with:
          name: check-cpu
          path: target/check
      # The cache would keep the peers' environments only in part.
      - if: ${{ always() }}
        run: rm -rf target/peers

  advisories:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: cargo xtask advisories

  artifacts:
    runs-on: ubuntu-22.04 # an older glibc, so that they run on more machines
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: Swatinem/rust-cache@v2
      - run: cargo build --release --locked --package tallow
      - run: pip install "maturin==1.17.*"
      - run: maturin build --release --locked --manifest-path crates/tallow-python/Cargo.toml --out target/wheel
      - uses: actions/upload-artifact@v4
        with:
          name: tallow-x86_64-linux
          path: target/release/tallow
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-x86_64-linux
          path: target/wheel

  aarch64:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - run: cargo xtask ci test check

  cuda-build:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: cargo xtask cuda

  # Set the repository variable CUDA_RUNNER once a runner is registered. Pull requests never reach
  # it, since they would run a stranger's code on that machine.
  cuda:
    if: github.event_name == 'push' && vars.CUDA_RUNNER != ''
    runs-on: [self-hosted, linux, "${{ vars.CUDA_RUNNER }}"]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: cargo xtask check --device cuda
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: check-cuda
          path: target/check
