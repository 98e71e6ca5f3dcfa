# For a live market, change the arguments to [feed, deribit, BTC].
apiVersion: apps/v1
kind: Deployment
metadata:
  name: feed
  labels: {image: hedgerow}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: feed}
  template:
    metadata:
      labels: {app: feed}
    spec:
      containers:
        - name: hedgerow
          args: [feed, simulated]
          env:
            - {name: HEDGEROW_PORT, value: "9105"}
          ports: [{name: http, containerPort: 9105}]
          resources:
            requests: {cpu: 100m, memory: 384Mi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: feed
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: feed}
  ports: [{name: http, port: 9105}]
