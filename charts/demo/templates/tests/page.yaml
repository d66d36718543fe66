apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  containers:
    - name: fetch
      image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
      command: [wget, -q, -O-, {{ .Release.Name | quote }}]
