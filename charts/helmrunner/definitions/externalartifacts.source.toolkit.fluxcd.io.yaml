# Generated from helmrunner/api by hack/generate-crds. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: externalartifacts.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  scope: Namespaced
  names:
    kind: ExternalArtifact
    listKind: ExternalArtifactList
    plural: externalartifacts
    singular: externalartifact
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    shortNames:
    - ea
  versions:
  - name: v1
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
    - name: Source
      type: string
      jsonPath: .spec.sourceRef.name
    schema:
      openAPIV3Schema:
        description: An artifact that another controller publishes.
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
            description: Where the artifact comes from.
            type: object
            properties:
              sourceRef:
                description: The object that the artifact was made from.
                type: object
                required:
                - kind
                - name
                properties:
                  apiVersion:
                    description: API version of the object.
                    type: string
                  kind:
                    description: Kind of the object.
                    type: string
                  name:
                    description: Name of the object.
                    type: string
                  namespace:
                    description: 'Its namespace. Default: that of the ExternalArtifact.'
                    type: string
          status:
            description: What its controller published.
            type: object
            properties:
              artifact:
                description: The published file.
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
