# What every pod that runs Hedgerow's image has in common.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, labelSelector: image=hedgerow}
    path: pod.yaml
