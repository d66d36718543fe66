# The rules of the PrometheusRule. The chart replaces OURS with the labels of the controller's
# targets, and repeats a rule that has LEASE and DEPLOYMENT for each shard.
# Series are aggregated over Pods, so that a new leader does not restart an alert.

- alert: HelmrunnerNoLeader
  expr: |-
    absent(leader_election_master_status{OURS,name="LEASE"} == 1)
  for: 5m
  labels: {severity: critical, deployment: DEPLOYMENT}
  annotations:
    summary: No Pod of DEPLOYMENT is reconciling releases
    description: Its Pods are down, or stand by for another controller. Their logs say which.

- alert: HelmrunnerWatchDown
  expr: |-
    min by (namespace, kind) (helmrunner_watch_up{OURS,watch="reconciled"}) == 0
  for: 10m
  labels: {severity: critical}
  annotations:
    summary: helmrunner cannot watch {{ $labels.kind }} objects
    description: Changes to them go unnoticed. Check the API server, and run `helmrunner doctor`.

- alert: HelmrunnerBacklog
  expr: |-
    sum by (namespace, controller) (workqueue_depth{OURS,priority="0"}) > 0
  for: 30m
  labels: {severity: warning}
  annotations:
    summary: Changes have been queueing for the {{ $labels.controller }} reconciler for 30 minutes
    description: Raise controller.concurrent and the CPU request, or add shards.

- alert: HelmReleaseStalled
  expr: |-
    max by (exported_namespace, name) (
      helmrunner_release_stalled{OURS} == 1 unless helmrunner_release_suspended{OURS} == 1
    )
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: HelmRelease {{ $labels.exported_namespace }}/{{ $labels.name }} is not tried again
    description: Run `helmrunner status -n {{ $labels.exported_namespace }} {{ $labels.name }}`.

- alert: HelmReleaseNotReady
  expr: |-
    max by (exported_namespace, name) (
      helmrunner_release_ready{OURS} == 0
        unless helmrunner_release_stalled{OURS} == 1
        unless helmrunner_release_suspended{OURS} == 1
    )
  for: 20m
  labels: {severity: warning}
  annotations:
    summary: HelmRelease {{ $labels.exported_namespace }}/{{ $labels.name }} is not Ready
    description: Run `helmrunner status -n {{ $labels.exported_namespace }} {{ $labels.name }}`.

- alert: HelmReleaseUnhealthy
  expr: |-
    max by (exported_namespace, name) (helmrunner_release_info{OURS,ready="True",healthy="False"})
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: HelmRelease {{ $labels.exported_namespace }}/{{ $labels.name }} has unhealthy objects
    description: Run `helmrunner tree -n {{ $labels.exported_namespace }} {{ $labels.name }}`.

- alert: HelmReleaseDrifted
  expr: |-
    max by (exported_namespace, name) (
      helmrunner_release_drifted{OURS} == 1 unless helmrunner_release_suspended{OURS} == 1
    )
  for: 30m
  labels: {severity: info}
  annotations:
    summary: HelmRelease {{ $labels.exported_namespace }}/{{ $labels.name }} has drifted
    description: Run `helmrunner diff -n {{ $labels.exported_namespace }} {{ $labels.name }}`.
