{{/* What the controller's and the server's Pods share. Each takes (list $ values), unless it says otherwise. */}}

{{- define "helmrunner.pod" -}}
{{- $ := first . -}}
{{- $own := last . -}}
automountServiceAccountToken: true
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
  {{- with $.Values.user }}
  runAsUser: {{ int64 . }}
  runAsGroup: {{ int64 . }}
  fsGroup: {{ int64 . }}
  {{- end }}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $own $field }}
{{ toYaml (dict $field .) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "helmrunner.container" -}}
{{- $ := first . -}}
{{- $own := last . -}}
{{- with $.Values.image -}}
image: "{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
terminationMessagePolicy: FallbackToLogsOnError
env:
  - name: RUNTIME_NAMESPACE
    valueFrom:
      fieldRef:
        fieldPath: metadata.namespace
  {{- with $own.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
volumeMounts:
  - name: cache
    mountPath: /var/cache/helmrunner
  - name: tmp
    mountPath: /tmp
  {{- with $own.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "helmrunner.volumes" -}}
{{- $own := last . -}}
- name: cache
  emptyDir:
    sizeLimit: {{ $own.cacheSize }}
# In memory, so that no credential or patch reaches the node's disk.
- name: tmp
  emptyDir:
    medium: Memory
    sizeLimit: {{ $own.tmpSize }}
{{- with $own.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Takes the labels that select the Pods, as text. */}}
{{- define "helmrunner.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- . | nindent 8 }}
{{- end }}

{{/* Takes (list $ component name selector). */}}
{{- define "helmrunner.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ index . 2 }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels:
    {{- include "helmrunner.labels" (slice . 0 2) | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- last . | nindent 6 }}
{{- end }}

{{/* Takes $. With other flags, the server would preview with rights that a release does not have. */}}
{{- define "helmrunner.sharedArgs" -}}
- --cache-dir=/var/cache/helmrunner
- --log-level={{ .Values.logLevel }}
- --log-encoding={{ .Values.logEncoding }}
- --default-upgrade-crds={{ .Values.defaultUpgradeCRDs }}
{{- range $gate, $on := .Values.featureGates }}
- --feature-gates={{ $gate }}={{ $on }}
{{- end }}
{{- range .Values.allowSchemaUrls }}
- {{ printf "--allow-schema-urls=%s" . | quote }}
{{- end }}
{{- with .Values.kubeConfig.defaultServiceAccount }}
- --default-kubeconfig-service-account={{ . }}
{{- end }}
{{- if .Values.kubeConfig.insecureExec }}
- --insecure-kubeconfig-exec
{{- end }}
{{- if .Values.kubeConfig.insecureTLS }}
- --insecure-kubeconfig-tls
{{- end }}
{{- if .Values.lockdown.enabled }}
- --no-cross-namespace-refs
- --default-service-account={{ .Values.lockdown.defaultServiceAccount }}
{{- end }}
{{- end }}
