# kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [session.yaml]
images:
  - {name: train, newName: python, newTag: 3.12-slim}
