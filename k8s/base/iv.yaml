apiVersion: apps/v1
kind: Deployment
metadata:
  name: iv
  labels: {image: hedgerow}
spec:
  replicas: 2
  selector:
    matchLabels: {app: iv}
  template:
    metadata:
      labels: {app: iv}
    spec:
      containers:
        - name: hedgerow
          args: [serve, iv]
          env:
            - {name: HEDGEROW_PORT, value: "9101"}
          ports: [{name: http, containerPort: 9101}]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: iv
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: iv}
  ports: [{name: http, port: 9101}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: iv
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: iv}
