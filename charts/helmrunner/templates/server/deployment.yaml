{{- $own := .Values.server }}
{{- if $own.enabled }}
{{- $name := printf "%s-server" (include "helmrunner.name" .) }}
{{- $selector := include "helmrunner.selector" (list $ "server") }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty $own.tls.secretName) }}
{{- $flags := list }}
{{- with $own.tls.secretName }}
{{- $flags = list "--tls-cert-file=/etc/helmrunner/tls/tls.crt" "--tls-key-file=/etc/helmrunner/tls/tls.key" }}
{{- $volume := dict "name" "tls" "secret" (dict "secretName" .) }}
{{- $mount := dict "name" "tls" "mountPath" "/etc/helmrunner/tls" "readOnly" true }}
{{- $own = deepCopy $own }}
{{- $_ := set $own "extraVolumes" (prepend $own.extraVolumes $volume) }}
{{- $_ := set $own "extraVolumeMounts" (prepend $own.extraVolumeMounts $mount) }}
{{- end }}
{{- if ($own.oidc).issuer }}
{{- $flags = concat $flags (include "helmrunner.oidcArgs" $ | fromYamlArray) }}
{{- $volume := dict "name" "oidc" "secret" (dict "secretName" $own.oidc.secret.name) }}
{{- $mount := dict "name" "oidc" "mountPath" "/etc/helmrunner/oidc" "readOnly" true }}
{{- $own = deepCopy $own }}
{{- $_ := set $own "extraVolumes" (prepend $own.extraVolumes $volume) }}
{{- $_ := set $own "extraVolumeMounts" (prepend $own.extraVolumeMounts $mount) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmrunner.labels" (list $ "server") | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (fromYaml $selector) $own.podLabels | toYaml | nindent 8 }}
      {{- with $own.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "helmrunner.serverAccount" $ | quote }}
      {{- include "helmrunner.pod" (list $ $own) | nindent 6 }}
      {{- include "helmrunner.spread" $selector | nindent 6 }}
      containers:
        - name: server
          {{- include "helmrunner.container" (list $ $own) | nindent 10 }}
          args:
            - serve
            - --listen=:8484
            - --no-link
            {{- include "helmrunner.sharedArgs" $ | nindent 12 }}
            {{- with concat $flags $own.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: web
              containerPort: 8484
          startupProbe:
            httpGet: {path: /healthz, port: web, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: web, scheme: {{ $scheme }}}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: web, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml $own.resources | nindent 12 }}
      volumes:
        {{- include "helmrunner.volumes" (list $ $own) | nindent 8 }}
{{- if and $own.podDisruptionBudget (gt (int $own.replicas) 1) }}
---
{{ include "helmrunner.disruptionBudget" (list $ "server" $name $selector) }}
{{- end }}
{{- end }}
