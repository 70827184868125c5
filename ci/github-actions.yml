# A storage gate. Copy it to .github/workflows/, and set PLUGFEST_GIT, a repository variable, to
# the address that you get plugfest from.
name: hotplug storage
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  plugfest:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      PLUGFEST_GIT: ${{ vars.PLUGFEST_GIT }}
    steps:
      - uses: actions/checkout@v4
      - name: Find the newest plugfest
        id: newest
        run: |
          head=$(git ls-remote --exit-code "${PLUGFEST_GIT:?}" HEAD)
          echo "commit=${head%%[[:space:]]*}" >> "$GITHUB_OUTPUT"
      - uses: actions/cache@v4
        id: cache
        with:
          key: plugfest-${{ runner.arch }}-${{ steps.newest.outputs.commit }}
          path: |
            ~/.cargo/bin/plugfest
            ~/.cache/plugfest
      - name: Install plugfest
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          COMMIT: ${{ steps.newest.outputs.commit }}
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 install --locked --git "$PLUGFEST_GIT" --rev "$COMMIT" plugfest
      # Add your own scenario folders as arguments. `--cluster kind` in place of `--sudo` uses Docker.
      - name: Run the suite
        run: plugfest run --sudo
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: plugfest-out
          path: plugfest-out
