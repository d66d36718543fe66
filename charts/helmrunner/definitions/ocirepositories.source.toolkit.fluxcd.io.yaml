# Generated from helmrunner/api by hack/generate-crds. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ocirepositories.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  scope: Namespaced
  names:
    kind: OCIRepository
    listKind: OCIRepositoryList
    plural: ocirepositories
    singular: ocirepository
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    shortNames:
    - ocirepo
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
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Status
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: An artifact in an OCI registry, such as a chart.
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
            description: What to pull and how to reach it.
            type: object
            required:
            - interval
            - url
            properties:
              certSecretRef:
                description: A Secret with ca.crt, and tls.crt and tls.key for a client certificate.
                type: object
                required:
                - name
                properties:
                  name:
                    description: Name of an object in the same namespace.
                    type: string
              ignore:
                description: Files to leave out, written like .gitignore.
                type: string
              insecure:
                description: Reach the registry over plain HTTP.
                type: boolean
              interval:
                description: How often to look for changes, such as 10m.
                type: string
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
              layerSelector:
                description: 'Which layer to use. Default: the first.'
                type: object
                properties:
                  mediaType:
                    description: The first layer of this media type is taken.
                    type: string
                  operation:
                    description: Unpack the layer (the default), or keep it as it is.
                    type: string
                    enum:
                    - extract
                    - copy
              provider:
                description: The cloud whose identity logs in to the registry.
                type: string
                enum:
                - generic
                - aws
                - azure
                - gcp
                default: generic
              proxySecretRef:
                description: A Secret with a proxy's address, username and password.
                type: object
                required:
                - name
                properties:
                  name:
                    description: Name of an object in the same namespace.
                    type: string
              ref:
                description: 'Which artifact to pull. Default: the tag latest.'
                type: object
                properties:
                  digest:
                    description: A manifest digest. Wins over semver and tag.
                    type: string
                  semver:
                    description: A version range, of which the highest tag is taken. Wins over tag.
                    type: string
                  semverFilter:
                    description: A regular expression that tags must match to count for semver.
                    type: string
                  tag:
                    description: A tag.
                    type: string
              secretRef:
                description: A Secret of type kubernetes.io/dockerconfigjson.
                type: object
                required:
                - name
                properties:
                  name:
                    description: Name of an object in the same namespace.
                    type: string
              serviceAccountName:
                description: A ServiceAccount whose image pull secrets or cloud identity are used.
                type: string
              suspend:
                description: Stop looking for changes. The current artifact stays in use.
                type: boolean
              timeout:
                description: How long a pull may take.
                type: string
                default: 60s
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m))+$
              url:
                description: Address of the repository, without a tag.
                type: string
                pattern: ^oci://.*$
              verify:
                description: Checks the artifact's signature.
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
                  trustedRootSecretRef:
                    description: A Secret with the trusted_root.json of a private Sigstore.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        description: Name of an object in the same namespace.
                        type: string
          status:
            description: The outcome of the last pull.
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
              observedIgnore:
                description: The spec.ignore that the artifact was made with.
                type: string
              observedLayerSelector:
                description: The spec.layerSelector that the artifact was made with.
                type: object
                properties:
                  mediaType:
                    description: The first layer of this media type is taken.
                    type: string
                  operation:
                    description: Unpack the layer (the default), or keep it as it is.
                    type: string
                    enum:
                    - extract
                    - copy
              url:
                description: Where to download the newest artifact. Prefer artifact.url.
                type: string
            default:
              observedGeneration: -1
