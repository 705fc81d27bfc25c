# Needs Postgres, Redis and the Secret `partpose`: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - api.yaml
  - recognition.yaml
  - training.yaml
images:
  - name: partpose
    newName: partpose # your registry's name for the image
    newTag: 0.1.0
