apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: nightly
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: jobs}
  path: ./gitops
  targetNamespace: team
  interval: 10m
  prune: true
  wait: true # Flux reads a session's conditions as they are.
  timeout: 30m
