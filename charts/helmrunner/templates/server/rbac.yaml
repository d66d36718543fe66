{{- if .Values.server.enabled }}
{{- $name := printf "%s-server" (include "helmrunner.name" .) }}
{{- with .Values.server.serviceAccount }}
{{- if .create }}
{{ include "helmrunner.serviceAccount" (list $ "server" (include "helmrunner.serverAccount" $) .) }}
{{- end }}
{{- end }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "helmrunner.labels" (list $ "server") | nindent 4 }}
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch, patch]
  - apiGroups: [helmrunner.io]
    resources: [releaseprojects]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: {{ include "helmrunner.sourceResources" . }}
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get]
  # The tree, logs, and deleting a Pod.
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  {{- include "helmrunner.tenantRules" . | nindent 2 }}
  {{- if (.Values.server.oidc).issuer }}
  {{- include "helmrunner.oidcRules" . | nindent 2 }}
  {{- end }}
  {{- if not .Values.lockdown.enabled }}
  # A release without a ServiceAccount is read and dry-run as the server, and RBAC cannot tell a
  # dry run from a write.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, roles]
    verbs: [bind, escalate]
  {{- end }}
---
{{ include "helmrunner.binding" (dict "root" $ "component" "server" "kind" "ClusterRole" "role" $name) }}
{{- end }}
{{- end }}
