{{/* Short enough to leave room for a shard's name. */}}
{{- define "helmrunner.name" -}}
{{- $name := ternary .Release.Name (printf "%s-helmrunner" .Release.Name) (contains "helmrunner" .Release.Name) -}}
{{- if gt (len $name) 36 -}}
{{- $name = printf "%s-%s" (trunc 27 $name | trimAll "-.") (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- replace "." "-" $name -}}
{{- end }}

{{- define "helmrunner.controllerAccount" -}}
{{- .Values.controller.serviceAccount.name | default (include "helmrunner.name" .) -}}
{{- end }}

{{- define "helmrunner.serverAccount" -}}
{{- .Values.server.serviceAccount.name | default (printf "%s-server" (include "helmrunner.name" .)) -}}
{{- end }}

{{/* Takes (list $ component). `helmrunner doctor` finds the controller by these labels. */}}
{{- define "helmrunner.selector" -}}
app.kubernetes.io/name: helmrunner
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "helmrunner.labels" -}}
{{- $ := first . -}}
{{ include "helmrunner.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" | trunc 63 | trimAll "-._" }}
{{- end }}

{{/* The controller's Deployments, as a YAML list. Their selectors cannot overlap. */}}
{{- define "helmrunner.shards" -}}
{{- $name := include "helmrunner.name" . -}}
{{- $key := .Values.controller.shardLabel -}}
{{- $common := pick .Values.controller "replicas" "resources" -}}
{{- $rest := ternary "" (printf "!%s" $key) (empty .Values.controller.shards) -}}
{{- $all := list (merge (dict "deployment" $name "name" "" "selector" $rest) $common) -}}
{{- range .Values.controller.shards -}}
{{- $own := dict "deployment" (printf "%s-shard-%s" $name .name) "selector" (printf "%s=%s" $key .name) -}}
{{- $all = append $all (mergeOverwrite (deepCopy $common) . $own) -}}
{{- end -}}
{{- toYaml $all -}}
{{- end }}

{{/* Takes a shard's selector, and names its Lease as the controller does. */}}
{{- define "helmrunner.lease" -}}
helm-controller-leader-election{{ with . }}-{{ sha256sum . | trunc 8 }}{{ end }}
{{- end }}
