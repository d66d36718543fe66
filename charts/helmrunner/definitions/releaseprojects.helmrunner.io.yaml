# Generated from helmrunner/api by hack/generate-crds. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: releaseprojects.helmrunner.io
spec:
  group: helmrunner.io
  scope: Cluster
  names:
    kind: ReleaseProject
    listKind: ReleaseProjectList
    plural: releaseprojects
    singular: releaseproject
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Namespaces
      type: string
      jsonPath: .spec.namespaces
    - name: Description
      type: string
      jsonPath: .spec.description
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Limits what the HelmReleases of some namespaces may release, and where to.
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
            description: Whom the project governs, and its rules.
            type: object
            required:
            - namespaces
            - sources
            properties:
              allowedClusterKinds:
                description: 'The cluster-scoped kinds that releases may write. Default: none.'
                type: array
                items:
                  type: object
                  required:
                  - kind
                  properties:
                    group:
                      description: 'The API group, without a version. It is "" for the core group. Default: any group.'
                      type: string
                      pattern: ^[-a-z0-9.*]*$
                    kind:
                      description: The kind, such as Deployment. Here and in the group, * stands for any text.
                      type: string
                      pattern: ^[-A-Za-z0-9*]+$
              allowedKinds:
                description: 'The namespaced kinds that releases may write. Default: all.'
                type: array
                items:
                  type: object
                  required:
                  - kind
                  properties:
                    group:
                      description: 'The API group, without a version. It is "" for the core group. Default: any group.'
                      type: string
                      pattern: ^[-a-z0-9.*]*$
                    kind:
                      description: The kind, such as Deployment. Here and in the group, * stands for any text.
                      type: string
                      pattern: ^[-A-Za-z0-9*]+$
                minItems: 1
              deniedKinds:
                description: Kinds that releases may not write, even if they are allowed.
                type: array
                items:
                  type: object
                  required:
                  - kind
                  properties:
                    group:
                      description: 'The API group, without a version. It is "" for the core group. Default: any group.'
                      type: string
                      pattern: ^[-a-z0-9.*]*$
                    kind:
                      description: The kind, such as Deployment. Here and in the group, * stands for any text.
                      type: string
                      pattern: ^[-A-Za-z0-9*]+$
              description:
                description: What the project is for.
                type: string
              destinations:
                description: 'Where releases may write. Default: the HelmRelease''s own namespace, in this cluster.'
                type: array
                items:
                  type: object
                  properties:
                    cluster:
                      description: in-cluster, a pattern for the API server's URL in a kubeConfig, or * for any cluster.
                      type: string
                      default: in-cluster
                      pattern: ^(in-cluster|\*|[A-Za-z]+://[^\s/@?#\\]+(/[^\s?#\\]*)?)$
                    namespaces:
                      description: 'Names of namespaces, in which * stands for any text. Default: that of the HelmRelease.'
                      type: array
                      items:
                        type: string
                        pattern: ^[-a-z0-9*]+$
                      minItems: 1
                minItems: 1
              namespaces:
                description: The namespaces whose HelmReleases the project governs.
                type: object
                x-kubernetes-validations:
                - rule: has(self.names) || has(self.selector)
                  message: set names, selector or both
                properties:
                  names:
                    description: Names of namespaces, in which * stands for any text.
                    type: array
                    items:
                      type: string
                      pattern: ^[-a-z0-9*]+$
                    minItems: 1
                  selector:
                    description: Selects more namespaces, by their labels. An empty one selects all.
                    type: object
                    properties:
                      matchExpressions:
                        description: Further requirements, all of which must hold.
                        type: array
                        items:
                          type: object
                          required:
                          - key
                          - operator
                          x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                          properties:
                            key:
                              description: The label.
                              type: string
                            operator:
                              description: How the label is compared with the values.
                              type: string
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            values:
                              description: For In and NotIn.
                              type: array
                              items:
                                type: string
                        maxItems: 64
                      matchLabels:
                        description: Labels that a namespace must have.
                        type: object
                        additionalProperties:
                          type: string
              signingKeys:
                description: If set, every revision must be signed by one of these keys.
                type: array
                items:
                  type: object
                  required:
                  - name
                  - publicKey
                  properties:
                    name:
                      description: What messages call the key.
                      type: string
                    publicKey:
                      description: An armoured OpenPGP public key for Git, or a cosign public key for OCI.
                      type: string
                      pattern: ^\s*-----BEGIN (PGP PUBLIC KEY BLOCK|PUBLIC KEY)-----
              sources:
                description: Patterns for the URLs that charts and manifests may come from, or * for any source.
                type: array
                items:
                  type: string
                  pattern: ^(\*|[A-Za-z]+://[^\s/@?#\\]+(/[^\s?#\\]*)?)$
        required:
        - spec
