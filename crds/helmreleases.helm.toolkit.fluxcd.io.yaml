# Generated from helmrunner/api by hack/generate-crds. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmreleases.helm.toolkit.fluxcd.io
spec:
  group: helm.toolkit.fluxcd.io
  scope: Namespaced
  names:
    kind: HelmRelease
    listKind: HelmReleaseList
    plural: helmreleases
    singular: helmrelease
    categories:
    - all
    - fluxcd
    - fluxcd-appliers
    shortNames:
    - hr
  versions:
  - name: v2
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Status
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    schema:
      openAPIV3Schema:
        description: A Helm release that is kept at a chart and its values.
        type: object
        properties:
          apiVersion:
            description: Group and version of this object's schema.
            type: string
          kind:
            description: The kind of this object.
            type: string
          metadata:
            type: object
          spec:
            description: The desired release.
            type: object
            required:
            - interval
            x-kubernetes-validations:
            - rule: (has(self.chart) && !has(self.chartRef)) || (!has(self.chart) && has(self.chartRef))
              message: set exactly one of chart and chartRef
            properties:
              chart:
                description: The chart to release, for which a HelmChart is made. Excludes chartRef.
                type: object
                required:
                - spec
                properties:
                  metadata:
                    description: Labels and annotations for the HelmChart.
                    type: object
                    properties:
                      annotations:
                        description: Annotations to set.
                        type: object
                        additionalProperties:
                          type: string
                      labels:
                        description: Labels to set.
                        type: object
                        additionalProperties:
                          type: string
                  spec:
                    description: Which chart to fetch, and from where.
                    type: object
                    required:
                    - chart
                    - sourceRef
                    properties:
                      chart:
                        description: The chart's name in a HelmRepository, or its path in a GitRepository or Bucket.
                        type: string
                        minLength: 1
                        maxLength: 2048
                      ignoreMissingValuesFiles:
                        description: Skip valuesFiles that do not exist, instead of failing.
                        type: boolean
                      interval:
                        description: 'How often to look for a new version. Default: the HelmRelease''s interval.'
                        type: string
                        pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                      reconcileStrategy:
                        description: 'What makes a new artifact: a new chart version, or any new revision of the source.'
                        type: string
                        enum:
                        - ChartVersion
                        - Revision
                        default: ChartVersion
                      sourceRef:
                        description: The source that holds the chart.
                        type: object
                        required:
                        - kind
                        - name
                        properties:
                          apiVersion:
                            description: API version of the source.
                            type: string
                          kind:
                            description: Kind of the source.
                            type: string
                            enum:
                            - HelmRepository
                            - GitRepository
                            - Bucket
                          name:
                            description: Name of the source.
                            type: string
                            minLength: 1
                            maxLength: 253
                          namespace:
                            description: 'Namespace of the source. Default: that of the HelmRelease.'
                            type: string
                            minLength: 1
                            maxLength: 63
                      valuesFiles:
                        description: Files that are merged in order to replace the chart's values.yaml.
                        type: array
                        items:
                          type: string
                      verify:
                        description: Checks the signature of a chart from an OCI registry.
                        type: object
                        required:
                        - provider
                        properties:
                          provider:
                            description: The tool that made the signature.
                            type: string
                            enum:
                            - cosign
                            - notation
                            default: cosign
                          secretRef:
                            description: A Secret with the trusted public keys.
                            type: object
                            required:
                            - name
                            properties:
                              name:
                                description: Name of an object in the same namespace.
                                type: string
                      version:
                        description: A version, or a range of which the highest is taken. Only for a HelmRepository.
                        type: string
                        default: '*'
              chartRef:
                description: An existing source whose artifact is the chart. Excludes chart.
                type: object
                required:
                - kind
                - name
                properties:
                  apiVersion:
                    description: API version of the source.
                    type: string
                  kind:
                    description: Kind of the source.
                    type: string
                    enum:
                    - OCIRepository
                    - HelmChart
                    - ExternalArtifact
                  name:
                    description: Name of the source.
                    type: string
                    minLength: 1
                    maxLength: 253
                  namespace:
                    description: 'Namespace of the source. Default: that of the HelmRelease.'
                    type: string
                    minLength: 1
                    maxLength: 63
              commonMetadata:
                description: Labels and annotations for every object of the release.
                type: object
                properties:
                  annotations:
                    description: Annotations to set.
                    type: object
                    additionalProperties:
                      type: string
                  labels:
                    description: Labels to set.
                    type: object
                    additionalProperties:
                      type: string
              dependsOn:
                description: HelmReleases that must be ready first.
                type: array
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: Name of the other HelmRelease.
                      type: string
                    namespace:
                      description: 'Its namespace. Default: that of this HelmRelease.'
                      type: string
                    readyExpr:
                      description: A CEL expression over `dep` and `self` that says when the dependency is ready.
                      type: string
              driftDetection:
                description: Compares the live objects with the release.
                type: object
                properties:
                  ignore:
                    description: Differences that are not drift.
                    type: array
                    items:
                      type: object
                      required:
                      - paths
                      properties:
                        paths:
                          description: JSON pointers to the fields to ignore, such as /spec/replicas.
                          type: array
                          items:
                            type: string
                        target:
                          description: 'The objects that this applies to. Default: all.'
                          type: object
                          properties:
                            annotationSelector:
                              description: Annotations to match, written like a label selector.
                              type: string
                            group:
                              description: API group to match, as a regular expression.
                              type: string
                            kind:
                              description: Kind to match, as a regular expression.
                              type: string
                            labelSelector:
                              description: Labels to match, such as 'app=web,tier!=cache'.
                              type: string
                            name:
                              description: Name to match, as a regular expression.
                              type: string
                            namespace:
                              description: Namespace to match, as a regular expression.
                              type: string
                            version:
                              description: API version to match, as a regular expression.
                              type: string
                  mode:
                    description: 'With enabled, drift is corrected; with warn, only reported. Default: disabled.'
                    type: string
                    enum:
                    - enabled
                    - warn
                    - disabled
              healthCheckExprs:
                description: Readiness checks for custom resources, used by the poller.
                type: array
                items:
                  type: object
                  required:
                  - apiVersion
                  - current
                  properties:
                    apiVersion:
                      description: API version of the objects to check.
                      type: string
                    current:
                      description: A CEL expression that is true when the object is ready.
                      type: string
                    failed:
                      description: A CEL expression that is true when the object has failed.
                      type: string
                    inProgress:
                      description: A CEL expression that is true while the object is still changing.
                      type: string
                    kind:
                      description: 'Their kind. Default: every kind in the group.'
                      type: string
              install:
                description: Options for installing.
                type: object
                properties:
                  crds:
                    description: 'For the chart''s crds/ folder: Create (the default) adds missing CRDs, CreateReplace also updates existing ones, Skip does neither. CRDs are never deleted.'
                    type: string
                    enum:
                    - Skip
                    - Create
                    - CreateReplace
                  createNamespace:
                    description: Create the target namespace if it is missing. It stays after an uninstall.
                    type: boolean
                  disableHooks:
                    description: Do not run the chart's hooks.
                    type: boolean
                  disableOpenAPIValidation:
                    description: Do not check the manifests against the cluster's OpenAPI schema.
                    type: boolean
                  disableSchemaValidation:
                    description: Do not check the values against the chart's values.schema.json.
                    type: boolean
                  disableTakeOwnership:
                    description: Fail on existing objects that the release does not own, instead of adopting them.
                    type: boolean
                  disableWait:
                    description: Do not wait for the objects to become ready.
                    type: boolean
                  disableWaitForJobs:
                    description: Do not wait for Jobs to complete.
                    type: boolean
                  remediation:
                    description: When to uninstall a failed install and try again.
                    type: object
                    properties:
                      ignoreTestFailures:
                        description: 'Do not remediate when tests fail. Default: spec.test.ignoreFailures.'
                        type: boolean
                      remediateLastFailure:
                        description: 'Remediate also when no retry is left. Default: only for an upgrade with retries above 0.'
                        type: boolean
                      retries:
                        description: 'How often to remediate and try again. Default: 0. A negative number means no limit.'
                        type: integer
                  replace:
                    description: Reuse the name of an uninstalled release whose history was kept.
                    type: boolean
                  serverSideApply:
                    description: 'Use server-side apply. Default: true.'
                    type: boolean
                  skipCRDs:
                    description: 'Deprecated: set crds to Skip. Applies only while crds is unset.'
                    type: boolean
                  strategy:
                    description: 'What follows a failed install. Default: RemediateOnFailure.'
                    type: object
                    required:
                    - name
                    x-kubernetes-validations:
                    - rule: '!has(self.retryInterval) || self.name != ''RemediateOnFailure'''
                      message: retryInterval needs the strategy RetryOnFailure
                    properties:
                      name:
                        description: RemediateOnFailure follows `remediation`. RetryOnFailure upgrades again until it works.
                        type: string
                        enum:
                        - RemediateOnFailure
                        - RetryOnFailure
                      retryInterval:
                        description: 'The pause between attempts under RetryOnFailure. Default: 5m.'
                        type: string
                        pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                  timeout:
                    description: 'How long to wait for each step, such as a hook. Default: spec.timeout.'
                    type: string
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
              interval:
                description: How often to check the release, such as 10m.
                type: string
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
              kubeConfig:
                description: Releases to another cluster.
                type: object
                x-kubernetes-validations:
                - rule: has(self.configMapRef) || has(self.secretRef)
                  message: set configMapRef or secretRef
                - rule: '!has(self.configMapRef) || !has(self.secretRef)'
                  message: set configMapRef or secretRef, not both
                properties:
                  configMapRef:
                    description: A ConfigMap that describes how to reach the cluster with a workload identity.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        description: Name of an object in the same namespace.
                        type: string
                  secretRef:
                    description: A Secret that holds a kubeconfig.
                    type: object
                    required:
                    - name
                    properties:
                      key:
                        description: 'The data key to read. Default: value, or else value.yaml.'
                        type: string
                      name:
                        description: Name of an object in the same namespace.
                        type: string
              maxHistory:
                description: 'How many revisions Helm keeps. Default: 5. With 0 it keeps all.'
                type: integer
              persistentClient:
                description: 'Reuse API discovery within an action. Default: true.'
                type: boolean
              postRenderStrategy:
                description: 'Whether hooks are post-rendered: not at all, with the other manifests, or apart.'
                type: string
                enum:
                - nohooks
                - combined
                - separate
              postRenderers:
                description: Changes to the rendered manifests, applied in order.
                type: array
                items:
                  type: object
                  properties:
                    kustomize:
                      description: Changes made with Kustomize.
                      type: object
                      properties:
                        images:
                          description: Replacements for container images.
                          type: array
                          items:
                            type: object
                            required:
                            - name
                            properties:
                              digest:
                                description: The digest to pin the image to.
                                type: string
                              name:
                                description: The image to look for, without its tag.
                                type: string
                              newName:
                                description: The name to use instead.
                                type: string
                              newTag:
                                description: The tag to use instead.
                                type: string
                        patches:
                          description: Patches, applied in order.
                          type: array
                          items:
                            type: object
                            required:
                            - patch
                            properties:
                              patch:
                                description: A strategic merge patch or a list of JSON 6902 operations, as YAML or JSON.
                                type: string
                              target:
                                description: The objects to patch. Without it, the object that the patch itself names.
                                type: object
                                properties:
                                  annotationSelector:
                                    description: Annotations to match, written like a label selector.
                                    type: string
                                  group:
                                    description: API group to match, as a regular expression.
                                    type: string
                                  kind:
                                    description: Kind to match, as a regular expression.
                                    type: string
                                  labelSelector:
                                    description: Labels to match, such as 'app=web,tier!=cache'.
                                    type: string
                                  name:
                                    description: Name to match, as a regular expression.
                                    type: string
                                  namespace:
                                    description: Namespace to match, as a regular expression.
                                    type: string
                                  version:
                                    description: API version to match, as a regular expression.
                                    type: string
              releaseName:
                description: 'Name of the Helm release. Default: [<targetNamespace>-]<name>. A change reinstalls.'
                type: string
                minLength: 1
                maxLength: 53
              rollback:
                description: Options for rolling back.
                type: object
                properties:
                  cleanupOnFail:
                    description: Delete the objects that a failed rollback created.
                    type: boolean
                  disableHooks:
                    description: Do not run the chart's hooks.
                    type: boolean
                  disableWait:
                    description: Do not wait for the objects to become ready.
                    type: boolean
                  disableWaitForJobs:
                    description: Do not wait for Jobs to complete.
                    type: boolean
                  force:
                    description: Replace objects instead of patching them. No effect with server-side apply.
                    type: boolean
                  recreate:
                    description: 'Deprecated: Helm 4 cannot restart Pods, so this only gives a warning.'
                    type: boolean
                  serverSideApply:
                    description: 'Use server-side apply. Default: auto, which does as the earlier revision did.'
                    type: string
                    enum:
                    - enabled
                    - disabled
                    - auto
                  timeout:
                    description: 'How long to wait for each step, such as a hook. Default: spec.timeout.'
                    type: string
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
              serviceAccountName:
                description: A ServiceAccount in this namespace whose rights the release is made with.
                type: string
                minLength: 1
                maxLength: 253
              storageNamespace:
                description: 'Namespace for Helm''s records. Default: that of this object. A change reinstalls.'
                type: string
                minLength: 1
                maxLength: 63
              suspend:
                description: Leave the release alone, even if this object is deleted.
                type: boolean
              targetNamespace:
                description: 'Namespace to release to. Default: that of this object. A change reinstalls.'
                type: string
                minLength: 1
                maxLength: 63
              test:
                description: Options for the chart's tests.
                type: object
                properties:
                  enable:
                    description: Run the chart's tests after each install and upgrade.
                    type: boolean
                  filters:
                    description: 'The tests to run or leave out. Default: all run.'
                    type: array
                    items:
                      type: object
                      required:
                      - name
                      properties:
                        exclude:
                          description: Leave this test out, instead of selecting it.
                          type: boolean
                        name:
                          description: Name of a test hook.
                          type: string
                          minLength: 1
                          maxLength: 253
                  ignoreFailures:
                    description: A failed test neither fails the release nor starts a remediation.
                    type: boolean
                  timeout:
                    description: 'How long to wait for each test. Default: spec.timeout.'
                    type: string
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
              timeout:
                description: 'How long Helm waits for each step, unless the action has its own timeout. Default: 5m.'
                type: string
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
              uninstall:
                description: Options for uninstalling.
                type: object
                properties:
                  deletionPropagation:
                    description: What happens to the dependents of deleted objects, such as a Deployment's Pods.
                    type: string
                    enum:
                    - background
                    - foreground
                    - orphan
                    default: background
                  disableHooks:
                    description: Do not run the chart's hooks.
                    type: boolean
                  disableWait:
                    description: Do not wait until the objects are gone.
                    type: boolean
                  keepHistory:
                    description: Keep Helm's records of the release.
                    type: boolean
                  timeout:
                    description: 'How long to wait for each step, such as a hook. Default: spec.timeout.'
                    type: string
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
              upgrade:
                description: Options for upgrading.
                type: object
                properties:
                  chartNameChangeStrategy:
                    description: 'When the chart''s name changes: upgrade in place, or (the default) uninstall and install.'
                    type: string
                    enum:
                    - InPlaceUpdate
                    - Reinstall
                  cleanupOnFail:
                    description: Delete the objects that a failed upgrade created.
                    type: boolean
                  crds:
                    description: 'For the chart''s crds/ folder: Create adds missing CRDs, CreateReplace also updates existing ones, Skip (the default) does neither. CRDs are never deleted.'
                    type: string
                    enum:
                    - Skip
                    - Create
                    - CreateReplace
                  disableHooks:
                    description: Do not run the chart's hooks.
                    type: boolean
                  disableOpenAPIValidation:
                    description: Do not check the manifests against the cluster's OpenAPI schema.
                    type: boolean
                  disableSchemaValidation:
                    description: Do not check the values against the chart's values.schema.json.
                    type: boolean
                  disableTakeOwnership:
                    description: Fail on existing objects that the release does not own, instead of adopting them.
                    type: boolean
                  disableWait:
                    description: Do not wait for the objects to become ready.
                    type: boolean
                  disableWaitForJobs:
                    description: Do not wait for Jobs to complete.
                    type: boolean
                  force:
                    description: Replace objects instead of patching them. No effect with server-side apply.
                    type: boolean
                  preserveValues:
                    description: Merge the values over those of the last release, so that removed keys stay.
                    type: boolean
                  remediation:
                    description: When and how to undo a failed upgrade and try again.
                    type: object
                    properties:
                      ignoreTestFailures:
                        description: 'Do not remediate when tests fail. Default: spec.test.ignoreFailures.'
                        type: boolean
                      remediateLastFailure:
                        description: 'Remediate also when no retry is left. Default: only for an upgrade with retries above 0.'
                        type: boolean
                      retries:
                        description: 'How often to remediate and try again. Default: 0. A negative number means no limit.'
                        type: integer
                      strategy:
                        description: 'How to undo a failed upgrade. Default: rollback.'
                        type: string
                        enum:
                        - rollback
                        - uninstall
                  serverSideApply:
                    description: 'Use server-side apply. Default: auto, which does as the previous revision did.'
                    type: string
                    enum:
                    - enabled
                    - disabled
                    - auto
                  strategy:
                    description: 'What follows a failed upgrade. Default: RemediateOnFailure.'
                    type: object
                    required:
                    - name
                    x-kubernetes-validations:
                    - rule: '!has(self.retryInterval) || self.name == ''RetryOnFailure'''
                      message: retryInterval needs the strategy RetryOnFailure
                    properties:
                      name:
                        description: RemediateOnFailure follows `remediation`. RetryOnFailure upgrades again until it works.
                        type: string
                        enum:
                        - RemediateOnFailure
                        - RetryOnFailure
                      retryInterval:
                        description: 'The pause between attempts under RetryOnFailure. Default: 5m.'
                        type: string
                        pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                  timeout:
                    description: 'How long to wait for each step, such as a hook. Default: spec.timeout.'
                    type: string
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
              values:
                description: Values for the chart.
                x-kubernetes-preserve-unknown-fields: true
              valuesFrom:
                description: Secrets and ConfigMaps with values, merged in order.
                type: array
                items:
                  type: object
                  required:
                  - kind
                  - name
                  properties:
                    kind:
                      description: Kind of the object that holds the values.
                      type: string
                      enum:
                      - Secret
                      - ConfigMap
                    literal:
                      description: With targetPath, take the data as one string, as with helm --set-literal.
                      type: boolean
                    name:
                      description: Its name, in the namespace of the HelmRelease.
                      type: string
                      minLength: 1
                      maxLength: 253
                    optional:
                      description: Carry on if the object does not exist.
                      type: boolean
                    targetPath:
                      description: Set this one path, as with helm --set, instead of merging a YAML document.
                      type: string
                      maxLength: 250
                      pattern: ^([a-zA-Z0-9_\-.\\\/]|\[[0-9]{1,5}\])+$
                    valuesKey:
                      description: 'The data key to read. Default: values.yaml.'
                      type: string
                      maxLength: 253
                      pattern: ^[\-._a-zA-Z0-9]+$
              waitStrategy:
                description: 'How to tell that objects are ready. Default: poller.'
                type: object
                required:
                - name
                properties:
                  name:
                    description: poller checks objects by their status conditions; legacy uses the checks of Helm 3.
                    type: string
                    enum:
                    - poller
                    - legacy
          status:
            description: What the controller did and found.
            type: object
            properties:
              conditions:
                description: The current state. Ready sums it up.
                type: array
                items:
                  type: object
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  properties:
                    lastTransitionTime:
                      description: When the condition last changed.
                      type: string
                      format: date-time
                    message:
                      description: The cause, for people.
                      type: string
                      maxLength: 32768
                    observedGeneration:
                      description: The generation that the condition describes.
                      type: integer
                      format: int64
                      minimum: 0
                    reason:
                      description: The cause in one word, for programs.
                      type: string
                      minLength: 1
                      maxLength: 1024
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                    status:
                      description: Whether it holds.
                      type: string
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                    type:
                      description: What the condition is about, such as Ready.
                      type: string
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
              failures:
                description: Failed actions of any kind for the current desired state.
                type: integer
                format: int64
              helmChart:
                description: The HelmChart made from spec.chart, as <namespace>/<name>.
                type: string
              history:
                description: Recent revisions, newest first, back to the last one that succeeded.
                type: array
                items:
                  type: object
                  required:
                  - chartName
                  - chartVersion
                  - configDigest
                  - digest
                  - firstDeployed
                  - lastDeployed
                  - name
                  - namespace
                  - status
                  - version
                  properties:
                    action:
                      description: The action that made this entry.
                      type: string
                    apiVersion:
                      description: Version of the method by which digest was computed.
                      type: string
                    appVersion:
                      description: The chart's appVersion.
                      type: string
                    chartName:
                      description: Name of the chart.
                      type: string
                    chartVersion:
                      description: Version of the chart.
                      type: string
                    configDigest:
                      description: Digest of the values.
                      type: string
                    deleted:
                      description: When the release was uninstalled.
                      type: string
                      format: date-time
                    digest:
                      description: Digest of Helm's record, which shows whether someone else changed it.
                      type: string
                    firstDeployed:
                      description: When the release was first deployed.
                      type: string
                      format: date-time
                    lastDeployed:
                      description: When this revision was deployed.
                      type: string
                      format: date-time
                    name:
                      description: Name of the Helm release.
                      type: string
                    namespace:
                      description: Namespace that the release was deployed to.
                      type: string
                    ociDigest:
                      description: Digest of the OCI artifact that held the chart.
                      type: string
                    status:
                      description: Helm's status of the revision, such as deployed or failed.
                      type: string
                    testHooks:
                      description: Test results by hook name. Absent until the revision has been tested.
                      type: object
                      additionalProperties:
                        type: object
                        properties:
                          lastCompleted:
                            description: When the test last ended.
                            type: string
                            format: date-time
                          lastStarted:
                            description: When the test last started.
                            type: string
                            format: date-time
                          phase:
                            description: How it went, such as Succeeded or Failed.
                            type: string
                    version:
                      description: Helm's revision number.
                      type: integer
              installFailures:
                description: Failed installs that count against install.remediation.retries.
                type: integer
                format: int64
              inventory:
                description: The objects that belong to the release.
                type: object
                required:
                - entries
                properties:
                  entries:
                    description: One entry per object.
                    type: array
                    items:
                      type: object
                      required:
                      - id
                      - v
                      properties:
                        id:
                          description: The object, as <namespace>_<name>_<group>_<kind>.
                          type: string
                        v:
                          description: Its API version, without the group.
                          type: string
              lastAttemptedConfigDigest:
                description: Digest of the values of the last attempt.
                type: string
              lastAttemptedGeneration:
                description: The last generation for which a release was attempted.
                type: integer
                format: int64
              lastAttemptedReleaseAction:
                description: The last action attempted, which decides whose remediation settings apply.
                type: string
                enum:
                - install
                - upgrade
              lastAttemptedReleaseActionDuration:
                description: How long that action took.
                type: string
              lastAttemptedRevision:
                description: Chart version of the last attempt.
                type: string
              lastAttemptedRevisionDigest:
                description: Digest of the OCI artifact of the last attempt.
                type: string
              lastAttemptedValuesChecksum:
                description: 'Deprecated: see lastAttemptedConfigDigest.'
                type: string
              lastHandledForceAt:
                description: The last reconcile.fluxcd.io/forceAt annotation that was seen.
                type: string
              lastHandledReconcileAt:
                description: The last reconcile.fluxcd.io/requestedAt annotation that was acted on.
                type: string
              lastHandledResetAt:
                description: The last reconcile.fluxcd.io/resetAt annotation that was seen.
                type: string
              lastReleaseRevision:
                description: 'Deprecated: see history.'
                type: integer
              observedCommonMetadataDigest:
                description: Digest of spec.commonMetadata as last applied.
                type: string
              observedGeneration:
                description: The last generation that was reconciled to an end; -1 before the first.
                type: integer
                format: int64
              observedPostRenderersDigest:
                description: Digest of spec.postRenderers as last applied.
                type: string
              storageNamespace:
                description: Namespace that holds Helm's records of the current release.
                type: string
                minLength: 1
                maxLength: 63
              upgradeFailures:
                description: Failed upgrades that count against upgrade.remediation.retries.
                type: integer
                format: int64
            default:
              observedGeneration: -1
