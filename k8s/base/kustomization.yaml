# The services, for a Kafka and a Redis that you already run. See docs/operations.md.
# Requests are what benchmarks/sizing.py measures: the memory of a busy replica with little state,
# and the processor time of 12,000 events a second. A 2Gi limit leaves room for 500 MB of state.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hedgerow
resources:
  - namespace.yaml
  - iv.yaml
  - expert-pool.yaml
  - aggregator.yaml
  - dpp.yaml
  - gateway.yaml
  - network.yaml
  - ../../monitoring
components: [../components/service, ../components/restricted]
configMapGenerator:
  - name: hedgerow
    literals:
      - HEDGEROW_KAFKA=kafka:9092
      - HEDGEROW_REDIS=redis:6379
      - HEDGEROW_HOST=0.0.0.0
      - HEDGEROW_PARTITIONS=8
      - HEDGEROW_RETENTION_DAYS=7
