{{- $own := .Values.controller }}
{{- range include "helmrunner.shards" . | fromYamlArray }}
{{- $selector := printf "%s\nhelmrunner.io/shard: %q" (include "helmrunner.selector" (list $ "controller")) .name }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .deployment }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "helmrunner.labels" (list $ "controller") | nindent 4 }}
spec:
  replicas: {{ .replicas }}
  # A new Pod is ready while it stands by, so the leader is only stopped once it has a successor.
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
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
      serviceAccountName: {{ include "helmrunner.controllerAccount" $ | quote }}
      # The margin is for ending the actions that are left, and for giving up the Lease.
      terminationGracePeriodSeconds: {{ add $own.gracefulShutdownSeconds 30 }}
      {{- include "helmrunner.pod" (list $ $own) | nindent 6 }}
      {{- include "helmrunner.spread" $selector | nindent 6 }}
      containers:
        - name: controller
          {{- include "helmrunner.container" (list $ $own) | nindent 10 }}
          args:
            - run
            - --enable-leader-election
            - --health-addr=:9440
            - --metrics-addr=:8080
            - --graceful-shutdown-timeout={{ int64 $own.gracefulShutdownSeconds }}s
            - --concurrent={{ int64 $own.concurrent }}
            - --concurrent-waiting={{ int64 $own.concurrentWaiting }}
            - --sources={{ $.Values.sources }}
            {{- include "helmrunner.sharedArgs" $ | nindent 12 }}
            {{- with .selector }}
            - {{ printf "--watch-label-selector=%s" . | quote }}
            {{- end }}
            {{- with $own.eventsAddr }}
            - {{ printf "--events-addr=%s" . | quote }}
            {{- end }}
            {{- with $own.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: health
              containerPort: 9440
            - name: metrics
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          # Patient, since a restart cuts every running action short.
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .resources | nindent 12 }}
      volumes:
        {{- include "helmrunner.volumes" (list $ $own) | nindent 8 }}
{{- if and $own.podDisruptionBudget (gt (int .replicas) 1) }}
---
{{ include "helmrunner.disruptionBudget" (list $ "controller" .deployment $selector) }}
{{- end }}
{{- end }}
