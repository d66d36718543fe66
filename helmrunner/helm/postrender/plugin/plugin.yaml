apiVersion: v1
type: postrenderer/v1
name: helmrunner
version: 1.0.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: ${HELMRUNNER_PYTHON}
      args: ["-I", "-S", "${HELM_PLUGIN_DIR}/shim.py", "${HELMRUNNER_SOCKET}"]
