# Generated from helmrunner/api by hack/generate-crds. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: buckets.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  scope: Namespaced
  names:
    kind: Bucket
    listKind: BucketList
    plural: buckets
    singular: bucket
    categories:
    - all
    - fluxcd
    - fluxcd-sources
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Endpoint
      type: string
      jsonPath: .spec.endpoint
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
        description: The files in an object storage bucket.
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
            description: Where the bucket is and how to reach it.
            type: object
            required:
            - bucketName
            - endpoint
            - interval
            x-kubernetes-validations:
            - rule: self.provider == 'aws' || self.provider == 'generic' || !has(self.sts)
              message: sts needs the provider aws or generic
            - rule: self.provider != 'aws' || !has(self.sts) || self.sts.provider == 'aws'
              message: with the provider aws, sts.provider must be aws
            - rule: self.provider != 'generic' || !has(self.sts) || self.sts.provider == 'ldap'
              message: with the provider generic, sts.provider must be ldap
            - rule: '!has(self.sts) || self.sts.provider != ''aws'' || !has(self.sts.secretRef)'
              message: 'remove sts.secretRef: the sts.provider aws does not use it'
            - rule: '!has(self.sts) || self.sts.provider != ''aws'' || !has(self.sts.certSecretRef)'
              message: 'remove sts.certSecretRef: the sts.provider aws does not use it'
            - rule: self.provider != 'generic' || !has(self.serviceAccountName)
              message: serviceAccountName needs the provider aws, azure or gcp
            - rule: '!has(self.secretRef) || !has(self.serviceAccountName)'
              message: set secretRef or serviceAccountName, not both
            properties:
              bucketName:
                description: Name of the bucket.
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
              endpoint:
                description: Address of the storage service.
                type: string
              ignore:
                description: Files to leave out, written like .gitignore.
                type: string
              insecure:
                description: Reach the endpoint over plain HTTP.
                type: boolean
              interval:
                description: How often to look for changes, such as 10m.
                type: string
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
              prefix:
                description: Fetch only the keys that start with this.
                type: string
              provider:
                description: The storage service. generic is any that speaks S3.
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
              region:
                description: Region of the bucket.
                type: string
              secretRef:
                description: A Secret with the credentials.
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
              sts:
                description: A service that issues temporary credentials.
                type: object
                required:
                - endpoint
                - provider
                properties:
                  certSecretRef:
                    description: A Secret with ca.crt, and tls.crt and tls.key for a client certificate. Only for ldap.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        description: Name of an object in the same namespace.
                        type: string
                  endpoint:
                    description: Its address.
                    type: string
                    pattern: ^(http|https)://.*$
                  provider:
                    description: The kind of token service.
                    type: string
                    enum:
                    - aws
                    - ldap
                  secretRef:
                    description: A Secret with username and password. Only for ldap.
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
                description: How long a fetch may take.
                type: string
                default: 60s
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m))+$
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
              observedIgnore:
                description: The spec.ignore that the artifact was made with.
                type: string
              url:
                description: Where to download the newest artifact. Prefer artifact.url.
                type: string
            default:
              observedGeneration: -1
