name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - {target: test, python: "3.11"}
          - {target: test, python: "3.13"}
          - {target: test-slow, python: "3.13"}
          - {target: e2e-kind, python: "3.13"}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/cache@v4
        with:
          path: ~/.cache/specstatus
          key: programs-${{ matrix.target }}-${{ hashFiles('operator/specstatus/sandbox/programs.py') }}
      - run: make ${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        if: failure() && matrix.target == 'e2e-kind'
        with:
          name: kind-logs
          path: build/kind-logs
