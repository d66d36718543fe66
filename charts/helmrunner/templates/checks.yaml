{{/* What the schema cannot say, or cannot say clearly. */}}
{{- if not .Values.image.repository }}
{{- fail "set image.repository: this copy of the chart names no image, so build the Dockerfile and push it to a registry of yours" }}
{{- end }}

{{- if and .Values.lockdown.enabled (eq .Values.sources "auto") }}
{{- fail "with lockdown, set sources to builtin, or to external if Flux's source-controller is installed: auto goes by the name of a Deployment, which a tenant can choose" }}
{{- end }}

{{- $names := list }}
{{- range .Values.controller.shards }}
{{- if has .name $names }}
{{- fail (printf "controller.shards names %s twice" .name) }}
{{- end }}
{{- $names = append $names .name }}
{{- end }}

{{- if and .Values.lockdown.enabled .Values.kubeConfig.insecureExec }}
{{- fail "lockdown cannot be combined with kubeConfig.insecureExec, which lets a tenant run programs as the controller" }}
{{- end }}

{{- if and .Values.kubeConfig.defaultServiceAccount (not .Values.featureGates.ObjectLevelWorkloadIdentity) }}
{{- fail "kubeConfig.defaultServiceAccount needs featureGates.ObjectLevelWorkloadIdentity=true" }}
{{- end }}

{{- if and .Values.server.ingress.enabled (not .Values.server.ingress.host) }}
{{- fail "server.ingress.enabled needs server.ingress.host" }}
{{- end }}

{{- with .Values.server.oidc }}
{{- if .issuer }}
{{- if not (and $.Values.server.enabled .clientId .secret.name) }}
{{- fail "server.oidc.issuer needs server.enabled, server.oidc.clientId and server.oidc.secret.name" }}
{{- end }}
{{- if not (or .externalUrl $.Values.server.ingress.enabled) }}
{{- fail "server.oidc.issuer needs server.oidc.externalUrl, or server.ingress" }}
{{- end }}
{{- range list .usernamePrefix .groupsPrefix }}
{{- if hasPrefix "system:" (lower .) }}
{{- fail "a prefix of server.oidc cannot start with system:, which Kubernetes reserves" }}
{{- end }}
{{- end }}
{{- else if or .clientId .secret.name }}
{{- fail "the other values of server.oidc need server.oidc.issuer" }}
{{- end }}
{{- end }}

{{- /* The last of two flags counts, and rights, probes or the other Deployment would not follow. */}}
{{- $derived := dict
  "allow-schema-urls" "allowSchemaUrls"
  "cache-dir" ""
  "cross-namespace-refs" "lockdown.enabled"
  "default-kubeconfig-service-account" "kubeConfig.defaultServiceAccount"
  "default-service-account" "lockdown.defaultServiceAccount"
  "default-upgrade-crds" "defaultUpgradeCRDs"
  "enable-leader-election" ""
  "feature-gates" "featureGates"
  "graceful-shutdown-timeout" "controller.gracefulShutdownSeconds"
  "health-addr" ""
  "insecure-kubeconfig-exec" "kubeConfig.insecureExec"
  "insecure-kubeconfig-tls" "kubeConfig.insecureTLS"
  "listen" ""
  "metrics-addr" ""
  "sources" "sources"
  "tls-cert-file" "server.tls.secretName"
  "tls-key-file" "server.tls.secretName"
  "watch-label-selector" "controller.shards"
}}
{{- range concat .Values.controller.extraArgs .Values.server.extraArgs }}
{{- $flag := splitList "=" . | first }}
{{- $name := $flag | trimPrefix "--" | trimPrefix "no-" }}
{{- if hasPrefix "oidc-" $name }}
{{- fail (printf "extraArgs cannot have %s, which the chart sets: use server.oidc" $flag) }}
{{- end }}
{{- if hasKey $derived $name }}
{{- $instead := get $derived $name }}
{{- fail (printf "extraArgs cannot have %s, which the chart sets%s" $flag (ternary "" (printf ": use %s" $instead) (empty $instead))) }}
{{- end }}
{{- end }}

{{- range $part := list "controller" "server" }}
{{- with (get $.Values $part).serviceAccount }}
{{- if not (or .create .name) }}
{{- fail (printf "%s.serviceAccount.create=false needs %s.serviceAccount.name" $part $part) }}
{{- end }}
{{- end }}
{{- end }}
