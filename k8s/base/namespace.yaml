apiVersion: v1
kind: Namespace
metadata:
  name: hedgerow
  labels: {pod-security.kubernetes.io/enforce: restricted}
