apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
images:
  # Where you pushed the image.
  - { name: everypage, newName: registry.example.org/everypage, newTag: 0.1.0 }
resources:
  - settings.yaml
  - worker.yaml
  - writer.yaml
  - scheduler.yaml
  - beat.yaml
  - flower.yaml
  - dashboard.yaml
