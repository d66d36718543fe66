apiVersion: v2
name: helmrunner
description: A Helm release controller that runs Flux's HelmRelease objects unchanged
type: application
version: 0.1.0
appVersion: 0.1.0
annotations:
  licenses: Apache-2.0
