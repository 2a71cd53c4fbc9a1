# `make push REGISTRY=...` builds the images, and prints their names.
operator:
  image: debugjob-operator:0.1.0
  imagePullSecrets: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}

runner:
  # Pulled in every session's namespace, by the session's own pod.
  image: debugjob-runner:0.1.0

ide:
  # For `run --ide`, and pulled only by those sessions. Empty turns the IDE off.
  image: ""

limits:
  # No run lasts longer, whatever its spec.timeouts.session says.
  longestSession: 7d
