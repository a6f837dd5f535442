# Pushing a tag such as v1.2.0 publishes that release, and its image in this repository's container registry.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-24.04 # It comes with Buildah.
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-go@v6
        with: {go-version: "1.26", check-latest: true, cache: false}
      - uses: goreleaser/goreleaser-action@v6
        with: {version: v2.11.2, install-only: true}
      - uses: azure/setup-helm@v4
        with: {version: v4.2.0}
      - name: Run the quick tests
        run: go test -short ./...
        env: {CI: "false"} # This runner lacks some of the programs that .ci/run installs.
      - name: Make and publish the release
        run: |
          echo "$GITHUB_TOKEN" | buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io
          IMAGE="ghcr.io/${GITHUB_REPOSITORY,,}" deploy/release --publish
        env:
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
