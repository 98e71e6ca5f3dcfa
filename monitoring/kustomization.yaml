# The dashboards and rules as ConfigMaps, under fixed names so that any Grafana or Prometheus can
# mount them. The label is the one that Grafana's sidecar looks for.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generatorOptions:
  disableNameSuffixHash: true
configMapGenerator:
  - name: hedgerow-dashboards
    options:
      labels: {grafana_dashboard: "1"}
    files:
      - dashboards/hedgerow-advice.json
      - dashboards/hedgerow-answers.json
      - dashboards/hedgerow-beliefs.json
      - dashboards/hedgerow-pipeline.json
      - dashboards/hedgerow-trades.json
  - name: hedgerow-alerts
    files: [alerts.yml]
