# For people who watch what runs. It opens no way into a pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: debugjob-viewer
  labels: {{- include "debugjob.labels" . | nindent 4 }}
rules:
  # `list` and `status`.
  - apiGroups: [debugjob.dev]
    resources: [debugsessions]
    verbs: [get, list, watch]
  # `logs`, for as long as the pods exist.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
