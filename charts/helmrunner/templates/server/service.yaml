{{- $own := .Values.server }}
{{- if $own.enabled }}
{{- $name := printf "%s-server" (include "helmrunner.name" .) }}
{{- $plain := empty $own.tls.secretName }}
{{- $port := ternary "http" "https" $plain }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmrunner.labels" (list $ "server") | nindent 4 }}
  {{- with $own.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $own.service.type }}
  selector:
    {{- include "helmrunner.selector" (list $ "server") | nindent 4 }}
  ports:
    - name: {{ $port }}
      appProtocol: {{ $port }}
      port: {{ $own.service.port | default (ternary 80 443 $plain) }}
      targetPort: web
{{- with $own.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "helmrunner.labels" (list $ "server") | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  # Always, since every request carries a token for the cluster.
  tls:
    - hosts: [{{ quote .host }}]
      {{- with .tlsSecretName }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ $name }}
                port:
                  name: {{ $port }}
{{- end }}
{{- end }}
{{- end }}
