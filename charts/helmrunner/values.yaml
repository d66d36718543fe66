# docs/guides/install.md explains the choices.

image:
  # A released chart names its image here. From a checkout, build the Dockerfile and name yours.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# The image's user. 0 sets none, for a platform that assigns one.
user: 65532

# CRDs are upgraded with the chart, and never removed by it.
crds:
  # HelmRelease and the source kinds. Set it to false where Flux installs them.
  flux: true
  releaseProject: true

rbac:
  # Without lockdown, this makes the controller a cluster-admin, as Flux's is.
  create: true

# For tenants who do not trust each other: every release acts as a ServiceAccount of its own
# namespace, and refers to nothing outside it.
lockdown:
  enabled: false
  # The account of releases that name none.
  defaultServiceAccount: default
  # The other names that the controller may impersonate. Empty allows any.
  allowedServiceAccounts: []
  # Lets the controller and the server request tokens for those accounts, for cloud identities and
  # kubeConfig.configMapRef. The gate ObjectLevelWorkloadIdentity allows that too.
  serviceAccountTokens: false
  # Adds HelmReleases and sources to the built-in view, edit and admin roles.
  aggregateRoles: true
  # What the controller may list and watch, by API group, to notice drift and changes of health at
  # once. Any other kind is read at each release's interval. `"*": ["*"]` allows all.
  watchedResources:
    core: [configmaps, persistentvolumeclaims, pods, secrets, serviceaccounts, services]
    apps: [daemonsets, deployments, statefulsets]
    autoscaling: [horizontalpodautoscalers]
    batch: [cronjobs, jobs]
    networking.k8s.io: [ingresses, networkpolicies]
    policy: [poddisruptionbudgets]
    rbac.authorization.k8s.io: [rolebindings, roles]

# Who fetches sources: builtin, external (Flux's source-controller) or auto. Lockdown refuses auto.
sources: auto
# The CRD policy of releases without upgrade.crds: Skip, Create or CreateReplace.
defaultUpgradeCRDs: Skip
# Such as `ExternalArtifact: true`.
featureGates: {}
# The URLs that a chart's values.schema.json may refer to, such as https://example.com/schemas/**.
allowSchemaUrls: []
# trace, debug, info or error; json or console.
logLevel: info
logEncoding: json

# For releases to other clusters: see docs/guides/tenancy.md.
kubeConfig:
  defaultServiceAccount: ""
  insecureExec: false
  insecureTLS: false

controller:
  # For each shard. One acts, and the others stand by.
  replicas: 2
  # Where there is more than one replica.
  podDisruptionBudget: true
  concurrent: 4
  concurrentWaiting: 40
  # How long running actions may take after SIGTERM. The Pod's grace period is 30 s longer.
  gracefulShutdownSeconds: 600
  # The URL of Flux's notification-controller.
  eventsAddr: ""
  # Each gets a Deployment, for the releases and sources whose shardLabel has its name. The main
  # Deployment keeps those without the label. An entry is `{name, replicas, resources}`.
  shards: []
  shardLabel: sharding.fluxcd.io/key
  resources:
    requests:
      cpu: 250m
      memory: 256Mi
    # Covers the Helm processes and /tmp too.
    limits:
      memory: 2Gi
  # The cache keeps itself to 1 GiB, but for files that are in use.
  cacheSize: 2Gi
  tmpSize: 1Gi
  # A cloud identity takes annotations here, and podLabels on Azure. The server needs its own.
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# The HTTP API and the web page.
server:
  enabled: false
  replicas: 1
  podDisruptionBudget: true
  # The ClusterRoles NAME-viewer, NAME-operator and NAME-admin, for you to bind to its users.
  userRoles: true
  tls:
    # A Secret of the type kubernetes.io/tls. Without one, the Pods speak plain HTTP.
    secretName: ""
  service:
    type: ClusterIP
    # Default: 443 with TLS, and otherwise 80.
    port: 0
    annotations: {}
  ingress:
    enabled: false
    host: ""
    className: ""
    # Default: the ingress controller's own certificate.
    tlsSecretName: ""
    annotations: {}
  # Single sign-on. It lets the server impersonate users and groups.
  oidc:
    # The provider's URL. Empty turns single sign-on off.
    issuer: ""
    clientId: ""
    # A Secret in the release's namespace, and the keys in it. The last two are optional.
    secret:
      name: ""
      clientSecretKey: client-secret
      sessionKeysKey: ""
      caKey: ""
    # Where people open the page. Default: the ingress' host.
    externalUrl: ""
    usernameClaim: email
    usernamePrefix: "oidc:"
    groupsClaim: groups
    groupsPrefix: "oidc:"
    # The only groups that count, and that the server may impersonate. Default: all.
    groups: []
    # Default: email, profile, groups and offline_access, as far as the provider offers them.
    scopes: []
    authParameters: {}
    sessionLifetime: 12h
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
    limits:
      memory: 2Gi
  cacheSize: 2Gi
  tmpSize: 1Gi
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

monitoring:
  # These two need the Prometheus Operator's CRDs. `labels` are for its selectors.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    # Added to each alert.
    alertLabels: {}
    # Names from alerts.yaml.
    disabled: []
    # Label matchers for the controller's targets. Default: those of the ServiceMonitor's.
    targets: ""
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    namespace: ""
    labels:
      grafana_dashboard: "1"
