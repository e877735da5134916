name: Course
on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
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
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with: { python-version-file: .python-version, cache: pip, cache-dependency-path: constraints.txt }
      - run: pip install --only-binary=":all:" -c constraints.txt -e ".[dev,grading]"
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
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with: { python-version: "3.13" } # Colab's
      - run: pip install -c constraints.txt papermill uv
      - run: python .ci/colab.py ${{ matrix.what }}

  # When this passes, .python-version and the pins can move on.
  newest:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        python: [newest, pinned]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python == 'newest' && '3.x' || '' }}
          python-version-file: .python-version
          check-latest: true
      - run: pip install --only-binary=":all:" -e ".[dev]"
      - run: pip install --only-binary=":all:" --upgrade jax jaxlib flax
      - run: python -m pytest

  figures:
    runs-on: ubuntu-latest
    env:
      PROFILE: ${{ inputs.profile || (github.event_name == 'schedule' && 'class') || 'demo' }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with: { python-version-file: .python-version }
      - run: ./run_all.sh demo --solved
        if: env.PROFILE == 'demo' # it has no committed tables
      - run: ./run_all.sh class --solved --check
        if: env.PROFILE == 'class'
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: figures
          path: |
            figures/demo
            runs/class-solved-check/figures
            !**/*.scan.png
