{{/*
These are templates, since Helm never upgrades what lies in crds/. The annotation keeps them, and so
every HelmRelease, when the chart is uninstalled or stops shipping them.
*/}}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $ofFlux := hasSuffix ".fluxcd.io" $crd.spec.group }}
{{- if ternary $.Values.crds.flux $.Values.crds.releaseProject $ofFlux }}
{{- /* Helm would refuse too, but a HelmRelease takes over what it finds. */}}
{{- $live := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- if eq (dig "metadata" "labels" "app.kubernetes.io/part-of" "" $live) "flux" }}
{{- fail (printf "the CRD %s belongs to Flux: set crds.flux=false" $crd.metadata.name) }}
{{- end }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- $_ := set $crd.metadata "labels" (include "helmrunner.labels" (list $ "crds") | fromYaml) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
