replicas: 1
message: Hello
image:
  repository: busybox
  tag: "1.36"
# In the sandbox, sandbox.helmrunner.io/outcome here decides how the Pods fare.
podAnnotations: {}
