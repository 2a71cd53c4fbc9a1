# `stacks KIND/NAME` and `attach KIND/NAME` add the runner image to a pod without the operator.
apiVersion: v1
kind: ConfigMap
metadata:
  name: debugjob-images
  namespace: {{ .Release.Namespace }}
  labels: {{- include "debugjob.labels" . | nindent 4 }}
data:
  runner: {{ .Values.runner.image | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: debugjob-images
  namespace: {{ .Release.Namespace }}
  labels: {{- include "debugjob.labels" . | nindent 4 }}
rules:
  # The names of our images, and nothing else.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [debugjob-images]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: debugjob-images
  namespace: {{ .Release.Namespace }}
  labels: {{- include "debugjob.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: debugjob-images
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated
