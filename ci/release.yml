# Publishes the binary and the image for each tag. Copy it to .github/workflows/. It needs the repository
# variable IMAGE (REGISTRY/NAME), and the secrets REGISTRY_USER and REGISTRY_TOKEN.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@v4
      # The binary comes out of the image, so that it needs no newer C library than Debian 12's.
      - name: Build
        run: |
          docker build --tag "${IMAGE:?}:${GITHUB_REF_NAME#v}" .
          docker cp "$(docker create "$IMAGE:${GITHUB_REF_NAME#v}"):/plugfest" plugfest
          [ "$(./plugfest --version)" = "plugfest ${GITHUB_REF_NAME#v}" ]
      - name: Run the smoke trials
        run: ./plugfest run --sudo --tag smoke --require smoke
      - name: Publish the image
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: |
          docker login --username "$REGISTRY_USER" --password-stdin "${IMAGE%%/*}" <<< "$REGISTRY_TOKEN"
          docker push "$IMAGE:${GITHUB_REF_NAME#v}"
      - name: Publish the binary
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          archive=plugfest-$GITHUB_REF_NAME-x86_64-linux.tar.gz
          tar --create --gzip --file "$archive" plugfest LICENSE
          sha256sum "$archive" > "$archive.sha256"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes "$archive" "$archive.sha256"
