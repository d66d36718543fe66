{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "helmrunner.name" $ }}-dashboard
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels:
    {{- merge (include "helmrunner.labels" (list $ "dashboard") | fromYaml) .labels | toYaml | nindent 4 }}
data:
  helmrunner.json: {{ $.Files.Get "dashboards/helmrunner.json" | toJson }}
{{- end }}
{{- end }}
