apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: nightly
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://example.com/team/jobs.git
    path: gitops
  destination:
    server: https://kubernetes.default.svc
    namespace: team
  syncPolicy:
    automated: {prune: true, selfHeal: true}
