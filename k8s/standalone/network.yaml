apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kafka
spec:
  podSelector:
    matchLabels: {app: kafka}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {matchLabels: {image: hedgerow}}
        - podSelector: {matchLabels: {app: kafka}}
      ports: [{port: kafka}]
  # A broker sends its transactions' markers to itself, at the address that it advertises.
  egress:
    - to: [{podSelector: {matchLabels: {app: kafka}}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis
spec:
  podSelector:
    matchLabels: {app: redis}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {image: hedgerow}}}]
      ports: [{port: redis}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: prometheus
spec:
  podSelector:
    matchLabels: {app: prometheus}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app: grafana}}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: keda}}
      ports: [{port: http}]
  egress:
    - to: [{podSelector: {matchLabels: {image: hedgerow}}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: grafana
spec:
  podSelector:
    matchLabels: {app: grafana}
  policyTypes: [Egress]
  egress:
    - to: [{podSelector: {matchLabels: {app: prometheus}}}]
---
# To its venue.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: feed
spec:
  podSelector:
    matchLabels: {app: feed}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 443}]
