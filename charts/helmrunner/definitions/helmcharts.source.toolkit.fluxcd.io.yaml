# Generated from helmrunner/api by hack/generate-crds. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmcharts.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  scope: Namespaced
  names:
    kind: HelmChart
    listKind: HelmChartList
    plural: helmcharts
    singular: helmchart
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    shortNames:
    - hc
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Chart
      type: string
      jsonPath: .spec.chart
    - name: Version
      type: string
      jsonPath: .spec.version
    - name: Source Kind
      type: string
      jsonPath: .spec.sourceRef.kind
    - name: Source Name
      type: string
      jsonPath: .spec.sourceRef.name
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
        description: One chart, taken from a source and packaged.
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
            description: Which chart to fetch, and from where.
            type: object
            required:
            - chart
            - interval
            - sourceRef
            x-kubernetes-validations:
            - rule: '!has(self.verify) || self.sourceRef.kind == ''HelmRepository'''
              message: verify needs a sourceRef of kind HelmRepository
            properties:
              chart:
                description: The chart's name in a HelmRepository, or its path in a GitRepository or Bucket.
                type: string
              ignoreMissingValuesFiles:
                description: Skip valuesFiles that do not exist, instead of failing.
                type: boolean
              interval:
                description: How often to look for changes, such as 10m.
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
                    description: Name of the source, in the same namespace.
                    type: string
              suspend:
                description: Stop looking for changes. The current artifact stays in use.
                type: boolean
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
                  matchOIDCIdentity:
                    description: The signers to trust for a keyless signature. One match is enough.
                    type: array
                    items:
                      type: object
                      required:
                      - issuer
                      - subject
                      properties:
                        issuer:
                          description: A regular expression for the OIDC issuer in the signing certificate.
                          type: string
                        subject:
                          description: A regular expression for the identity in the signing certificate.
                          type: string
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
          status:
            description: The outcome of the last fetch.
            type: object
            properties:
              artifact:
                description: The result of the last successful fetch.
                type: object
                required:
                - digest
                - lastUpdateTime
                - path
                - revision
                - url
                properties:
                  digest:
                    description: Digest of the file, as <algorithm>:<checksum>.
                    type: string
                    pattern: ^[a-z0-9]+(?:[.+_-][a-z0-9]+)*:[a-zA-Z0-9=_-]+$
                  lastUpdateTime:
                    description: When the file last changed.
                    type: string
                    format: date-time
                  metadata:
                    description: Details from the origin, such as OCI annotations.
                    type: object
                    additionalProperties:
                      type: string
                  path:
                    description: Where the file lies in the storage of the controller that made it.
                    type: string
                  revision:
                    description: What the file was made from, such as a chart version or a commit.
                    type: string
                  size:
                    description: Size of the file in bytes.
                    type: integer
                    format: int64
                  url:
                    description: Where to download the file.
                    type: string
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
              lastHandledReconcileAt:
                description: The last reconcile.fluxcd.io/requestedAt annotation that was acted on.
                type: string
              observedChartName:
                description: The chart's name in its Chart.yaml.
                type: string
              observedGeneration:
                description: The last generation that was reconciled to an end; -1 before the first.
                type: integer
                format: int64
              observedSourceArtifactRevision:
                description: Revision of the source that the chart was taken from.
                type: string
              observedValuesFiles:
                description: The values files that went into the artifact.
                type: array
                items:
                  type: string
              url:
                description: Where to download the newest artifact. Prefer artifact.url.
                type: string
            default:
              observedGeneration: -1
