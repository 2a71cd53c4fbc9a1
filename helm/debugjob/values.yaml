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
  # These have no ceiling unless you set one. A session that asks for more is cut, and told so.
  longestHold: "" # A crash or a pause with no editor attached.
  longestWarm: "" # Pods that are kept after a run.
  longestIdle: "" # An IDE that nobody uses.
  # A session with more is refused. 0 allows any number.
  mostHosts: 0

admission:
  # Admit a session, or a new run, only from someone who may create its workload themselves.
  enabled: true
