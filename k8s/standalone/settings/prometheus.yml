# For Compose and Kubernetes. In both, each of these names resolves to all of its replicas.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - /etc/hedgerow/rules/alerts.yml

scrape_configs:
  - job_name: hedgerow
    dns_sd_configs:
      - {names: [iv], port: 9101, type: A, refresh_interval: 10s}
      - {names: [expert-pool], port: 9102, type: A, refresh_interval: 10s}
      - {names: [aggregator], port: 9103, type: A, refresh_interval: 10s}
      - {names: [dpp], port: 9104, type: A, refresh_interval: 10s}
      - {names: [feed], port: 9105, type: A, refresh_interval: 10s}
      - {names: [gateway-replicas], port: 8080, type: A, refresh_interval: 10s}
    relabel_configs:
      - source_labels: [__meta_dns_name]
        regex: (.+?)(-replicas)?
        target_label: service
