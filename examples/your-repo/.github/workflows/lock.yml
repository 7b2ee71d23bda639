name: Lock

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - run: go install github.com/etcdlab/etcdlab/cmd/etcdlab@latest
      - name: Check that the lock is safe, and no slower than before
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: ./gate.sh "$BASE" >> "$GITHUB_STEP_SUMMARY"
