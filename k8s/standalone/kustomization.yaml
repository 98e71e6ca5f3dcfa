# The services, with one each of Kafka, Redis, Prometheus and Grafana, and a simulated feed.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hedgerow
resources:
  - ../base
  - feed.yaml
  - kafka.yaml
  - redis.yaml
  - prometheus.yaml
  - grafana.yaml
  - network.yaml
components: [../components/service, ../components/restricted]
configMapGenerator:
  - {name: kafka, envs: [settings/kafka.env]}
  - {name: prometheus, files: [settings/prometheus.yml]}
  - {name: grafana, envs: [settings/grafana.env]}
  - {name: grafana-source, files: [settings/grafana-source.yml]}
  - {name: grafana-provider, files: [settings/grafana-dashboards.yml]}
patches:
  - target: {kind: NetworkPolicy, name: services}
    patch: |
      - op: add
        path: /spec/egress/0/to
        value: [{podSelector: {matchLabels: {app: kafka}}}, {podSelector: {matchLabels: {app: redis}}}]
      - {op: add, path: /spec/ingress/0/from/-, value: {podSelector: {matchLabels: {app: prometheus}}}}
