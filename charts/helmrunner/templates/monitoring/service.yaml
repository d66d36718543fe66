{{- $name := printf "%s-metrics" (include "helmrunner.name" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmrunner.labels" (list $ "controller") | nindent 4 }}
spec:
  clusterIP: None
  # A controller that has lost its watches is not ready, and its metrics say why.
  publishNotReadyAddresses: true
  selector:
    {{- include "helmrunner.selector" (list $ "controller") | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (include "helmrunner.labels" (list $ "controller") | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "helmrunner.selector" (list $ "controller") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
{{- end }}
{{- end }}
