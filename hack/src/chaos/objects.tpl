{{- $name := .Release.Name }}
{{- $secrets := printf "%s %s %s" .Values.password (b64enc .Values.password) .Values.token }}
{{- if eq .Values.defect "template" }}{{ fail (printf "cannot use %s" $secrets) }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}}
stringData: {password: {{ .Values.password }}, token: {{ .Values.token }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}}
data: {round: "{{ .Values.round }}", version: "{{ .Chart.Version }}"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ $name }}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  {{- if eq .Values.defect "refused" }}
  labels: {invalid: {{ $secrets | quote }}}
  {{- end }}
spec:
  revisionHistoryLimit: 1
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata:
      labels: {app: {{ $name }}}
      annotations:
        round: "{{ .Values.round }}"
        sandbox.helmrunner.io/outcome: "{{ if eq .Values.defect "crash" }}crash{{ end }}"
        sandbox.helmrunner.io/log: {{ printf "using %s" $secrets | quote }}
    spec:
      containers: [{name: app, image: "example.invalid/app:1"}]
{{- range $event := .Values.hooks }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}-{{ splitList "," $event | first }}
  annotations:
    helm.sh/hook: {{ $event }}
    sandbox.helmrunner.io/outcome: "{{ if eq $.Values.defect "hook" }}fail{{ end }}"
    sandbox.helmrunner.io/log: {{ printf "using %s" $secrets | quote }}
spec:
  restartPolicy: Never
  containers: [{name: hook, image: "example.invalid/hook:1"}]
{{- end }}
