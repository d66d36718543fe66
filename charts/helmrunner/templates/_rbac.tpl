{{/* Takes (list $ component name values). */}}
{{- define "helmrunner.serviceAccount" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ index . 2 | quote }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels:
    {{- include "helmrunner.labels" (slice . 0 2) | nindent 4 }}
  {{- with (last .).annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* Takes root, component, kind and role. Its name is the role's, unless it is given one. */}}
{{- define "helmrunner.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name | default .role }}
  {{- if eq .kind "Role" }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "helmrunner.labels" (list .root .component) | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .role }}
subjects:
  - kind: ServiceAccount
    name: {{ include (printf "helmrunner.%sAccount" .component) .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{/* The rights to act as a tenant. */}}
{{- define "helmrunner.tenantRules" -}}
{{- $lockdown := .Values.lockdown -}}
{{- $names := list -}}
{{- if and $lockdown.enabled $lockdown.allowedServiceAccounts -}}
{{- $names = append $lockdown.allowedServiceAccounts $lockdown.defaultServiceAccount | uniq -}}
{{- end -}}
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [impersonate]
  {{- with $names }}
  resourceNames: {{ toJson . }}
  {{- end }}
# To tell whether an account is gone, and which cloud identity it has.
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get]
{{- if or $lockdown.serviceAccountTokens .Values.featureGates.ObjectLevelWorkloadIdentity }}
- apiGroups: [""]
  resources: [serviceaccounts/token]
  verbs: [create]
  {{- with $names }}
  resourceNames: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "helmrunner.sourceResources" -}}
[buckets, externalartifacts, gitrepositories, helmcharts, helmrepositories, ocirepositories]
{{- end }}
