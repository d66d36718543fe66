{{- $name := include "helmrunner.name" . }}
{{- $labels := include "helmrunner.labels" (list $ "controller") }}
{{- $binding := dict "root" $ "component" "controller" "kind" "ClusterRole" }}
{{- with .Values.controller.serviceAccount }}
{{- if .create }}
{{ include "helmrunner.serviceAccount" (list $ "controller" (include "helmrunner.controllerAccount" $) .) }}
{{- end }}
{{- end }}
{{- if .Values.rbac.create }}
{{- if not .Values.lockdown.enabled }}
---
# A release without a ServiceAccount has the controller's rights, and a chart may hold anything.
{{ include "helmrunner.binding" (merge (dict "name" (printf "%s-cluster-admin" $name) "role" "cluster-admin") $binding) }}
{{- end }}
---
# Bound without lockdown too, so that a running controller loses nothing when that is turned on.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-controller
  labels:
    {{- $labels | nindent 4 }}
rules:
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch, patch]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases/status]
    verbs: [patch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: {{ include "helmrunner.sourceResources" . }}
    verbs: [get, list, watch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [helmcharts]
    verbs: [create, patch, delete]
  # A sync asks for a fetch by an annotation. Builtin sources also lose Flux's finalizers.
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [buckets, gitrepositories, helmrepositories, ocirepositories]
    verbs: [patch]
  {{- if ne .Values.sources "external" }}
  - apiGroups: [source.toolkit.fluxcd.io]
    resources:
      - buckets/status
      - gitrepositories/status
      - helmcharts/status
      - helmrepositories/status
      - ocirepositories/status
    verbs: [patch]
  {{- end }}
  - apiGroups: [helmrunner.io]
    resources: [releaseprojects]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # Values, kubeconfigs and the credentials of sources.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get{{ if not .Values.featureGates.DisableConfigWatchers }}, list, watch{{ end }}]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # To notice a rival in flux-system, which need not exist.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  {{- if ne .Values.sources "external" }}
  # To warn when builtin sources would leave a Kustomization without its artifact.
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [list]
  - apiGroups: [source.extensions.fluxcd.io]
    resources: [artifactgenerators]
    verbs: [list]
  - apiGroups: [infra.contrib.fluxcd.io]
    resources: [terraforms]
    verbs: [list]
  {{- end }}
  {{- include "helmrunner.tenantRules" . | nindent 2 }}
  # To notice drift and changes of health at once.
  {{- range $group, $resources := .Values.lockdown.watchedResources }}
  {{- if $resources }}
  - apiGroups: [{{ ternary "" $group (eq $group "core") | quote }}]
    resources: {{ toJson $resources }}
    verbs: [list, watch]
  {{- end }}
  {{- end }}
---
{{ include "helmrunner.binding" (merge (dict "role" (printf "%s-controller" $name)) $binding) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-leader-election
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
rules:
  # Not by name: a leader that is being replaced must still renew the Lease of its old selector.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
{{ include "helmrunner.binding" (merge (dict "kind" "Role" "role" (printf "%s-leader-election" $name)) $binding) }}
{{- end }}
