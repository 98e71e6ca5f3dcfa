apiVersion: apps/v1
kind: Deployment
metadata:
  name: dpp
  labels: {image: hedgerow}
spec:
  replicas: 2
  selector:
    matchLabels: {app: dpp}
  template:
    metadata:
      labels: {app: dpp}
    spec:
      containers:
        - name: hedgerow
          args: [serve, dpp]
          env:
            - {name: HEDGEROW_PORT, value: "9104"}
          ports: [{name: http, containerPort: 9104}]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: dpp
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: dpp}
  ports: [{name: http, port: 9104}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dpp
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: dpp}
