# Publishes the image, the chart and the wheel of a version tag. docs/guides/install.md has the
# set-up: the repository variable REGISTRY names the host of GitHub's container registry.
name: release

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

concurrency: release-${{ github.ref }}

defaults:
  run:
    shell: bash

env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
      charts: ${{ steps.names.outputs.charts }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - id: names
        name: Compare the tag with the versions
        run: |
          fail() { echo "::error::$*"; exit 1; }
          compare() {
            found=$(sed -n "s/^$2 *[:=] *//p" "$1" | tr -d "\"'\r")
            [ "v$found" = "$GITHUB_REF_NAME" ] || fail "the tag is $GITHUB_REF_NAME, but $2 is $found in $1"
          }
          compare pyproject.toml version
          compare charts/helmrunner/Chart.yaml version
          compare charts/helmrunner/Chart.yaml appVersion
          [ -n "$REGISTRY" ] || fail "set the repository variable REGISTRY to the registry's host"
          {
            echo "version=${GITHUB_REF_NAME#v}"
            echo "image=$REGISTRY/${GITHUB_REPOSITORY,,}"
            echo "charts=oci://$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"
          } >>"$GITHUB_OUTPUT"

  test:
    needs: check
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: .ci/run

  # The builds run code of third parties, so they have no right to publish.
  wheel:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - id: wheel
        run: PIP_CONSTRAINT=$PWD/constraints.txt python -m pip wheel --no-deps --wheel-dir dist .
      - uses: actions/upload-artifact@v4
        with: {name: wheel, path: dist, if-no-files-found: error}

  image:
    needs: test
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    permissions:
      contents: read
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: command -v buildah || { sudo apt-get update && sudo apt-get install --yes buildah; }
      - id: build
        run: |
          buildah build --tag localhost/helmrunner \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" .
      - id: save
        name: Start each program, and save the image
        run: |
          container=$(buildah from --pull-never localhost/helmrunner)
          buildah run "$container" -- sh -ec '
            helmrunner --version; helm version; kustomize version; cosign version
            python -c "import azure.identity, botocore.session, cel_expr_python.cel, google.auth"'
          mkdir -p dist
          buildah push localhost/helmrunner "oci-archive:dist/$ARCH.tar"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.arch }}
          path: dist
          if-no-files-found: error
          compression-level: 0
          retention-days: 7

  publish:
    needs: [check, wheel, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write  # The GitHub release.
      packages: write
    env:
      VERSION: ${{ needs.check.outputs.version }}
      IMAGE: ${{ needs.check.outputs.image }}
      CHARTS: ${{ needs.check.outputs.charts }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - id: chart
        name: Package the chart, with the published image as its default
        run: |
          sed -i "s|^  repository: \"\"\$|  repository: $IMAGE|" charts/helmrunner/values.yaml
          helm package charts/helmrunner --destination dist
          rendered=$(helm template "dist/helmrunner-$VERSION.tgz")
          grep -F "image: \"$IMAGE:$VERSION\"" <<<"$rendered"
      - id: push
        name: Push the image, and then the chart that names it
        env:
          TOKEN: ${{ github.token }}
        run: |
          buildah login --username "$GITHUB_ACTOR" --password-stdin "$REGISTRY" <<<"$TOKEN"
          helm registry login --username "$GITHUB_ACTOR" --password-stdin "$REGISTRY" <<<"$TOKEN"
          buildah manifest create localhost/index
          for arch in amd64 arm64; do
            buildah manifest add localhost/index "oci-archive:dist/$arch.tar"
          done
          buildah manifest push --all localhost/index "docker://$IMAGE:$VERSION"
          helm push "dist/helmrunner-$VERSION.tgz" "$CHARTS"
      - id: release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          [[ $VERSION == *-* ]] && early=true || early=false
          gh release create "v$VERSION" dist/*.whl dist/*.tgz --verify-tag --prerelease="$early" \
            --notes "Image: \`$IMAGE:$VERSION\`. Chart: \`$CHARTS/helmrunner\`."
