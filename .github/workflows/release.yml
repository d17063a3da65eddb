# Needs the variable IMAGE_REGISTRY, and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    permissions:
      contents: write
    env:
      REGISTRY: ${{ vars.IMAGE_REGISTRY }}
    steps:
      - uses: actions/checkout@v4
      - name: Check the tag
        run: test -n "$REGISTRY" && grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup toolchain install && rustup target add aarch64-unknown-linux-gnu
      - run: sudo apt-get update && sudo apt-get install --yes gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user skopeo
      - run: bash .ci/run
      - run: cargo xtask audit
      - run: cargo xtask test --shipped
      - run: cargo xtask dist --registry "$REGISTRY"
      - name: Push the images
        env:
          LOGIN: ${{ secrets.REGISTRY_USER }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          skopeo login --username "$LOGIN" --password-stdin "${REGISTRY%%/*}" <<<"$PASSWORD"
          for archive in target/dist/images/*.tar; do
            skopeo copy --all --preserve-digests "oci-archive:$archive" "docker://$REGISTRY/slipway/$(basename "$archive" .tar):${GITHUB_REF_NAME#v}"
          done
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --generate-notes target/dist/*.*gz target/dist/SHA256SUMS target/dist/images/*
