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
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # A test builds an earlier release.
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: .ci/run

  regress:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Measure the base and the change on this runner
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: make regress BASE="$BASE"
      - name: Post the summary
        if: ${{ !cancelled() }}
        run: |
          if [ -f results/local/regress.md ]; then
            cat results/local/regress.md >> "$GITHUB_STEP_SUMMARY"
          fi
