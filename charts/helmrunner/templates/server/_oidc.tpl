{{/* Single sign-on. Each takes $. */}}

{{- define "helmrunner.oidcUrl" -}}
{{- with .Values.server -}}
{{ .oidc.externalUrl | default (printf "https://%s" .ingress.host) | trimSuffix "/" }}
{{- end }}
{{- end }}

{{- define "helmrunner.oidcArgs" -}}
{{- $oidc := .Values.server.oidc -}}
{{- $flags := dict
  "issuer" $oidc.issuer
  "client-id" $oidc.clientId
  "external-url" (include "helmrunner.oidcUrl" .)
  "username-claim" $oidc.usernameClaim
  "username-prefix" $oidc.usernamePrefix
  "groups-claim" $oidc.groupsClaim
  "groups-prefix" $oidc.groupsPrefix
  "session-lifetime" $oidc.sessionLifetime
}}
{{- with $oidc.secret }}
{{- range $name, $key := dict "client-secret" .clientSecretKey "session-key" .sessionKeysKey "ca" .caKey }}
{{- if $key }}
- --oidc-{{ $name }}-file=/etc/helmrunner/oidc/{{ $key }}
{{- end }}
{{- end }}
{{- end }}
{{- range $name, $value := $flags }}
- {{ printf "--oidc-%s=%s" $name $value | quote }}
{{- end }}
{{- range $oidc.groups }}
- {{ printf "--oidc-group=%s" . | quote }}
{{- end }}
{{- with $oidc.scopes }}
- {{ printf "--oidc-scopes=%s" (join "," .) | quote }}
{{- end }}
{{- range $name, $value := $oidc.authParameters }}
- {{ printf "--oidc-auth-parameter=%s=%s" $name $value | quote }}
{{- end }}
{{- end }}

{{- define "helmrunner.oidcRules" -}}
{{- with .Values.server.oidc -}}
# A person who has signed in through the provider has no token that the API server would accept.
- apiGroups: [""]
  resources: [users]
  verbs: [impersonate]
{{- if .groupsClaim }}
{{- $prefix := ternary "" .groupsPrefix (eq .groupsPrefix "-") }}
- apiGroups: [""]
  resources: [groups]
  verbs: [impersonate]
  {{- with .groups }}
  resourceNames:
    {{- range . }}
    - {{ printf "%s%s" $prefix . | quote }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
