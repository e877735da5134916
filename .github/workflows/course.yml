name: Course
on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      profile:
        description: The profile to draw the figures under
        type: choice
        options: [demo, class]
permissions:
  contents: read
defaults:
  run:
    shell: bash

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11", cache: pip, cache-dependency-path: constraints.txt }
      - run: pip install -c constraints.txt -e ".[dev]"
      - run: ./run_all.sh lint
        if: runner.os == 'Linux'
      - run: python -m pytest

  colab:
    strategy:
      fail-fast: false
      matrix:
        what: [tests, notebooks]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.13" }
      - run: pip install -c constraints.txt papermill
      - run: python .ci/colab.py ${{ matrix.what }}

  figures:
    runs-on: ubuntu-latest
    env:
      PROFILE: ${{ inputs.profile || 'demo' }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.13", cache: pip, cache-dependency-path: constraints.txt }
      - run: ./run_all.sh "$PROFILE" --solved
      - uses: actions/upload-artifact@v4
        with:
          name: figures
          path: |
            figures/${{ env.PROFILE }}
            !**/*.scan.png
