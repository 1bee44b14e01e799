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
  cpu:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # for the released commit
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: check-cpu
          path: target/check

  aarch64:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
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
