#!/usr/bin/env bash
# Renders the generated repository as a script would: loop.sh AT_ONCE < "NAME NAMESPACE CHART PATH"...
# It is told each release's name, namespace and chart, and the API version that a chart asks about.
set -euo pipefail

render() {
  set -o pipefail
  # kustomize sorts the keys, so the values are the end of the HelmRelease.
  kustomize build "$4" | sed '1,/^  values:$/d' |
    helm template "$1" "$3" --namespace "$2" --no-hooks --api-versions "$API_VERSION" --values -
}

kustomize build clusters/production >/dev/null
kustomize build infrastructure >/dev/null
if [ "$1" = 1 ]; then
  while read -r name namespace chart path; do render "$name" "$namespace" "$chart" "$path"; done
else
  # Each process has a file, since their output would mix in one pipe.
  export -f render
  xargs -P "$1" -n 4 bash -c 'render "$@" >"$HOME/$1.yaml"' render
  cat "$HOME"/*.yaml
fi
