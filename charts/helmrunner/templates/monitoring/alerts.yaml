{{- $own := .Values.monitoring.prometheusRule }}
{{- if $own.enabled }}
{{- $name := include "helmrunner.name" . }}
{{- /* Flux's controllers have metrics of the same names. */}}
{{- $ours := $own.targets | default (printf "job=\"%s-metrics\",namespace=%q" $name .Release.Namespace) }}
{{- $rules := list }}
{{- range $rule := .Files.Get "alerts.yaml" | replace "OURS" $ours | fromYamlArray }}
{{- if has $rule.alert $own.disabled }}
{{- else if contains "LEASE" $rule.expr }}
{{- range include "helmrunner.shards" $ | fromYamlArray }}
{{- if .replicas }}
{{- $text := toYaml $rule | replace "LEASE" (include "helmrunner.lease" .selector) | replace "DEPLOYMENT" .deployment }}
{{- $rules = append $rules (fromYaml $text) }}
{{- end }}
{{- end }}
{{- else }}
{{- $rules = append $rules $rule }}
{{- end }}
{{- end }}
{{- range $rules }}
{{- $_ := mergeOverwrite .labels $own.alertLabels }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "helmrunner.labels" (list $ "controller") | fromYaml) $own.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: helmrunner
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
