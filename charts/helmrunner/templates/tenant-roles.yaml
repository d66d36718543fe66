{{/* Only with lockdown: without it, whoever may write a HelmRelease has the whole cluster. */}}
{{- if and .Values.rbac.create .Values.lockdown.enabled .Values.lockdown.aggregateRoles }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "helmrunner.name" $ }}-aggregate-to-{{ $role }}
  labels:
    {{- include "helmrunner.labels" (list $ "roles") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [{{ $verbs }}]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: {{ include "helmrunner.sourceResources" $ }}
    verbs: [{{ $verbs }}]
{{- end }}
{{- end }}
