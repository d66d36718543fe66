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
