# Scaling on consumer lag. It needs KEDA, and a Prometheus that scrapes the services.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [lag.yaml]
patches:
  - target: {kind: ScaledObject}
    patch: |
      apiVersion: keda.sh/v1alpha1
      kind: ScaledObject
      metadata:
        name: each
      spec:
        minReplicaCount: 2
        # HEDGEROW_PARTITIONS: a replica beyond that would have no work.
        maxReplicaCount: 8
        advanced:
          horizontalPodAutoscalerConfig:
            # Moving a partition reloads its state, which itself adds lag.
            behavior:
              scaleUp:
                policies: [{type: Pods, value: 2, periodSeconds: 180}]
              scaleDown:
                stabilizationWindowSeconds: 1800
                policies: [{type: Pods, value: 1, periodSeconds: 600}]
  # Otherwise each `kubectl apply` would undo the scaling.
  - target: {kind: Deployment, name: iv|expert-pool|aggregator|dpp}
    patch: |
      - {op: remove, path: /spec/replicas}
