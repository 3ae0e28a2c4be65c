name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yml

  build:
    strategy:
      matrix:
        # Each on its own kind of machine, so that the binary can be run before it is packed.
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install 1.100 --profile minimal --target "$TARGET"
          cargo +1.100 build --locked --release --target "$TARGET"
      - name: Pack
        run: |
          binary=target/$TARGET/release/relay
          found=$("$binary" --version)
          if [ "$found" != "relay ${GITHUB_REF_NAME#v}" ]; then
            echo "::error::the tag is $GITHUB_REF_NAME, but the binary is $found"
            exit 1
          fi
          name=task-relay-${GITHUB_REF_NAME#v}-$TARGET
          mkdir "$name"
          cp "$binary" LICENSE CHANGELOG.md "$name"
          # Without the variable, macOS's tar adds a ._ file for each file's attributes.
          COPYFILE_DISABLE=1 tar czf "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: task-relay-*.tar.gz
          if-no-files-found: error

  draft:
    needs: [check, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - name: Write the checksums and the notes
        run: |
          (cd dist && sha256sum -- *.tar.gz >SHA256SUMS)
          awk -v version="${GITHUB_REF_NAME#v}" \
            '/^## / { wanted = $2 == version && !/unreleased/; next } wanted' CHANGELOG.md >notes.md
          if ! grep -q . notes.md; then
            echo "::error::CHANGELOG.md has no dated section for $GITHUB_REF_NAME"
            exit 1
          fi
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --title "$GITHUB_REF_NAME" --notes-file notes.md
