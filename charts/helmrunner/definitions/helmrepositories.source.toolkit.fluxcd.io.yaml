# Generated from helmrunner/api by hack/generate-crds. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmrepositories.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  scope: Namespaced
  names:
    kind: HelmRepository
    listKind: HelmRepositoryList
    plural: helmrepositories
    singular: helmrepository
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    shortNames:
    - helmrepo
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: URL
      type: string
      jsonPath: .spec.url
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
        description: A repository of Helm charts.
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
            description: Where the repository is and how to reach it.
            type: object
            required:
            - url
            properties:
              accessFrom:
                description: Not enforced, here or in Flux.
                type: object
                required:
                - namespaceSelectors
                properties:
                  namespaceSelectors:
                    description: The namespaces meant to have access.
                    type: array
                    items:
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that the namespace must have.
                          type: object
                          additionalProperties:
                            type: string
              certSecretRef:
                description: A Secret with ca.crt, and tls.crt and tls.key for a client certificate.
                type: object
                required:
                - name
                properties:
                  name:
                    description: Name of an object in the same namespace.
                    type: string
              insecure:
                description: Reach an OCI registry over plain HTTP.
                type: boolean
              interval:
                description: 'How often to fetch the index. Default: 1m.'
                type: string
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
              passCredentials:
                description: Send the credentials also to other hosts that the index names.
                type: boolean
              provider:
                description: The cloud whose identity logs in to an OCI registry.
                type: string
                enum:
                - generic
                - aws
                - azure
                - gcp
                default: generic
              secretRef:
                description: A Secret with username and password.
                type: object
                required:
                - name
                properties:
                  name:
                    description: Name of an object in the same namespace.
                    type: string
              suspend:
                description: Stop looking for changes. The current artifact stays in use.
                type: boolean
              timeout:
                description: 'How long a download may take. Default: 60s.'
                type: string
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m))+$
              type:
                description: Set oci for a registry. The default is an HTTP repository with an index.
                type: string
                enum:
                - default
                - oci
              url:
                description: Address of the repository, without index.yaml.
                type: string
                pattern: ^(http|https|oci)://.*$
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
              observedGeneration:
                description: The last generation that was reconciled to an end; -1 before the first.
                type: integer
                format: int64
              url:
                description: Where to download the newest artifact. Prefer artifact.url.
                type: string
            default:
              observedGeneration: -1
