apiVersion: apps/v1
kind: Deployment
metadata:
  name: aggregator
  labels: {image: hedgerow}
spec:
  replicas: 2
  selector:
    matchLabels: {app: aggregator}
  template:
    metadata:
      labels: {app: aggregator}
    spec:
      containers:
        - name: hedgerow
          args: [serve, aggregator]
          env:
            - {name: HEDGEROW_PORT, value: "9103"}
          ports: [{name: http, containerPort: 9103}]
          resources:
            requests: {cpu: 250m, memory: 640Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: aggregator
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: aggregator}
  ports: [{name: http, port: 9103}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: aggregator
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: aggregator}
