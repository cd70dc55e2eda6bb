name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, target: test, python: "3.11", kubernetes: "1.30.3"}
          - {os: ubuntu-latest, target: test, python: "3.13"}
          - {os: ubuntu-latest, target: test, python: "3.14", kubernetes: "1.37.1"}
          - {os: ubuntu-latest, target: test-slow, python: "3.13"}
          - {os: ubuntu-latest, target: e2e-kind, python: "3.13"}
          - {os: ubuntu-24.04-arm, target: test, python: "3.13"}
          - {os: macos-latest, target: test, python: "3.13"}
    env:
      SPECSTATUS_KUBERNETES: ${{ matrix.kubernetes }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # The upgrade tests run the last release.
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/cache@v6
        with:
          path: |
            ~/.cache/specstatus
            ~/Library/Caches/specstatus
          key: programs-${{ matrix.os }}-${{ matrix.target }}-${{ matrix.kubernetes }}-${{ hashFiles('operator/specstatus/sandbox/programs.py', 'operator/specstatus/sandbox/releases.py') }}
      - run: make ${{ matrix.target }}
      - uses: actions/upload-artifact@v7
        if: failure() && matrix.target == 'e2e-kind'
        with:
          name: kind-logs
          path: build/kind-logs

  # No sandbox runs there, so the checkers go as far as they can without a cluster.
  windows:
    runs-on: windows-latest
    timeout-minutes: 15
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install --constraint constraints/runtime.txt .
      - run: specstatus lint deploy/crds
      - name: probe and audit read a kubeconfig, and say that its server is down
        env:
          KUBECONFIG: kubeconfig
        run: |
          cat > kubeconfig <<'END'
          current-context: a
          contexts: [{name: a, context: {cluster: a, user: a}}]
          clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]
          users: [{name: a, user: {token: a}}]
          END
          specstatus audit 2> audit.log || test $? = 2
          specstatus probe examples/foo.yaml --change '{"spec": {"replicas": 3}}' 2> probe.log || test $? = 2
          grep 'Cannot reach' audit.log
          grep 'Cannot reach' probe.log
