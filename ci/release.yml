# Publishes the binary and the image for each tag. Copy it to .github/workflows/. It needs the repository
# variable IMAGE (REGISTRY/NAME), and the secrets REGISTRY_USER and REGISTRY_TOKEN.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
env:
  IMAGE: ${{ vars.IMAGE }}
  REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      # The binary comes out of the image, so that it needs no newer C library than Debian 12's.
      - name: Build
        run: |
          docker build --tag built .
          docker cp "$(docker create built):/plugfest" plugfest
          [ "$(./plugfest --version)" = "plugfest ${GITHUB_REF_NAME#v}" ]
          archive=plugfest-$GITHUB_REF_NAME-$(uname -m)-linux.tar.gz
          tar --create --gzip --file "$archive" plugfest LICENSE
          sha256sum "$archive" > "$archive.sha256"
      # A local cluster's packages are for x86_64 only.
      - name: Run the smoke trials
        if: runner.arch == 'X64'
        run: ./plugfest run --sudo --tag smoke --require smoke
      - name: Push the image
        env:
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: |
          docker login --username "$REGISTRY_USER" --password-stdin "${IMAGE%%/*}" <<< "$REGISTRY_TOKEN"
          docker tag built "${IMAGE:?}:${GITHUB_REF_NAME#v}-$(uname -m)"
          docker push "$IMAGE:${GITHUB_REF_NAME#v}-$(uname -m)"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: plugfest-*-linux.tar.gz*
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Publish the image for both processors, and the binaries
        env:
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN }}
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          docker login --username "$REGISTRY_USER" --password-stdin "${IMAGE%%/*}" <<< "$REGISTRY_TOKEN"
          image=$IMAGE:${GITHUB_REF_NAME#v}
          docker buildx imagetools create --tag "$image" "$image-x86_64" "$image-aarch64"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes plugfest-*-linux.tar.gz*
