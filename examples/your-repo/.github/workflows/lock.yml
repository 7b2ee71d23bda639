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
      - name: Build etcdlab from its source
        env:
          SOURCE: ${{ vars.ETCDLAB_SOURCE }} # the URL from which you cloned etcdlab
          REF: ${{ vars.ETCDLAB_REF }} # a commit or a tag, so that the gate changes only when you say so
        run: |
          git clone --quiet "${SOURCE:?set the repository variable ETCDLAB_SOURCE to the git URL of etcdlab}" "$RUNNER_TEMP/etcdlab"
          git -C "$RUNNER_TEMP/etcdlab" checkout --quiet "${REF:-HEAD}"
          go -C "$RUNNER_TEMP/etcdlab" install ./cmd/etcdlab
      - name: Check that the lock is safe, and no slower than before
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: ./gate.sh "$BASE" >> "$GITHUB_STEP_SUMMARY"
