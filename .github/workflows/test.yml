name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  sandbox:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm  # Debian has a chromium package, which .ci/run installs.
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  # What a laptop needs: previews of files, sources and post-renderers. The sandbox needs Linux.
  macos:
    runs-on: macos-15
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"
      - run: >-
          hack/test --quick tests/api tests/cel tests/files tests/formats tests/helm/chart
          tests/helm/postrender tests/preview tests/release tests/repository
          tests/tools/test_on_path.py

  versions:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: hack/try-versions

  # The API client and the CRDs, against a cluster that is not our own sandbox.
  k3s:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: hack/setup
      - run: .venv/bin/python -m pip install --constraint constraints.txt --editable '.[dev,k3s]'
      - run: .venv/bin/python -m pytest --cluster=k3s tests/api tests/kube
