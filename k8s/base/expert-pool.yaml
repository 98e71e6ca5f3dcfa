apiVersion: apps/v1
kind: Deployment
metadata:
  name: expert-pool
  labels: {image: hedgerow}
spec:
  replicas: 2
  selector:
    matchLabels: {app: expert-pool}
  template:
    metadata:
      labels: {app: expert-pool}
    spec:
      containers:
        - name: hedgerow
          args: [serve, expert-pool]
          env:
            - {name: HEDGEROW_PORT, value: "9102"}
          ports: [{name: http, containerPort: 9102}]
          resources:
            requests: {cpu: 250m, memory: 640Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: expert-pool
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: expert-pool}
  ports: [{name: http, port: 9102}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: expert-pool
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: expert-pool}
