{{/* The subresources exist only as permissions, which the server asks the cluster about. */}}
{{- if and .Values.server.enabled .Values.server.userRoles }}
{{- range $role := list "viewer" "operator" "admin" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "helmrunner.name" $ }}-{{ $role }}
  labels:
    {{- include "helmrunner.labels" (list $ "roles") | nindent 4 }}
rules:
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases/logs, helmreleases/manifests]
    verbs: [get]
  {{- if ne $role "viewer" }}
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources:
      - helmreleases/resume
      - helmreleases/revision
      - helmreleases/rollback
      - helmreleases/suspend
      - helmreleases/sync
      - helmreleases/terminate
    verbs: [create]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases/pods]
    verbs: [delete]
  {{- end }}
  {{- if eq $role "admin" }}
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [create, update, patch, delete]
  {{- end }}
{{- end }}
{{- end }}
