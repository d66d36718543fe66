# Generated from helmrunner/api by hack/generate-crds. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gitrepositories.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  scope: Namespaced
  names:
    kind: GitRepository
    listKind: GitRepositoryList
    plural: gitrepositories
    singular: gitrepository
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    shortNames:
    - gitrepo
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
        description: The files at one revision of a Git repository.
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
            description: What to check out and how to reach it.
            type: object
            required:
            - interval
            - url
            x-kubernetes-validations:
            - rule: '!has(self.serviceAccountName) || (has(self.provider) && (self.provider == ''azure'' || self.provider == ''aws''))'
              message: serviceAccountName needs the provider azure or aws
            properties:
              ignore:
                description: Files to leave out, written like .gitignore.
                type: string
              include:
                description: Other GitRepositories to copy into the artifact.
                type: array
                items:
                  type: object
                  required:
                  - repository
                  properties:
                    fromPath:
                      description: 'The path to copy. Default: the root.'
                      type: string
                    repository:
                      description: The GitRepository to copy from.
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: Name of an object in the same namespace.
                          type: string
                    toPath:
                      description: 'Where to put it. Default: a folder named after that GitRepository.'
                      type: string
              interval:
                description: How often to look for changes, such as 10m.
                type: string
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
              provider:
                description: 'The service whose identity logs in. Default: generic.'
                type: string
                enum:
                - generic
                - aws
                - azure
                - github
              proxySecretRef:
                description: A Secret with a proxy's address, username and password.
                type: object
                required:
                - name
                properties:
                  name:
                    description: Name of an object in the same namespace.
                    type: string
              recurseSubmodules:
                description: Check out submodules too.
                type: boolean
              ref:
                description: 'What to check out. Default: the branch master.'
                type: object
                properties:
                  branch:
                    description: A branch. Every other field wins over it.
                    type: string
                  commit:
                    description: A commit hash. Wins over every other field.
                    type: string
                  name:
                    description: A full reference, such as refs/pull/7/head. Wins over semver.
                    type: string
                  semver:
                    description: A version range, of which the highest tag is taken. Wins over tag.
                    type: string
                  tag:
                    description: A tag.
                    type: string
              secretRef:
                description: A Secret with username and password for HTTPS, or identity and known_hosts for SSH.
                type: object
                required:
                - name
                properties:
                  name:
                    description: Name of an object in the same namespace.
                    type: string
              serviceAccountName:
                description: A ServiceAccount whose cloud identity is used.
                type: string
              sparseCheckout:
                description: Check out only these folders.
                type: array
                items:
                  type: string
              suspend:
                description: Stop looking for changes. The current artifact stays in use.
                type: boolean
              timeout:
                description: How long a Git operation may take.
                type: string
                default: 60s
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m))+$
              url:
                description: Address of the repository.
                type: string
                pattern: ^(http|https|ssh)://.*$
              verify:
                description: Checks Git signatures.
                type: object
                required:
                - secretRef
                properties:
                  mode:
                    description: 'What must be signed: the commit, the tag, or both.'
                    type: string
                    enum:
                    - head
                    - HEAD
                    - Tag
                    - TagAndHEAD
                    default: HEAD
                  secretRef:
                    description: A Secret with the trusted public keys.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        description: Name of an object in the same namespace.
                        type: string
          status:
            description: The outcome of the last checkout.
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
              includedArtifacts:
                description: The artifacts that spec.include copied in.
                type: array
                items:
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
              observedInclude:
                description: The spec.include that the artifact was made with.
                type: array
                items:
                  type: object
                  required:
                  - repository
                  properties:
                    fromPath:
                      description: 'The path to copy. Default: the root.'
                      type: string
                    repository:
                      description: The GitRepository to copy from.
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: Name of an object in the same namespace.
                          type: string
                    toPath:
                      description: 'Where to put it. Default: a folder named after that GitRepository.'
                      type: string
              observedRecurseSubmodules:
                description: The spec.recurseSubmodules that the artifact was made with.
                type: boolean
              observedSparseCheckout:
                description: The spec.sparseCheckout that the artifact was made with.
                type: array
                items:
                  type: string
              sourceVerificationMode:
                description: The spec.verify.mode that the artifact was checked with.
                type: string
            default:
              observedGeneration: -1
