apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
  labels: {image: hedgerow}
spec:
  replicas: 2
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
    spec:
      containers:
        - name: hedgerow
          args: [serve, gateway]
          env:
            - {name: HEDGEROW_PORT, value: "8080"}
            - name: HEDGEROW_TOKEN
              valueFrom:
                secretKeyRef: {name: hedgerow, key: token}
            - name: HEDGEROW_TOKENS
              valueFrom:
                secretKeyRef: {name: hedgerow, key: tokens, optional: true}
          ports: [{name: http, containerPort: 8080}]
          # Requests still arrive for a moment after a pod is told to stop.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 100m, memory: 448Mi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: {app: gateway}
  ports: [{name: http, port: 8080}]
---
# For Prometheus, which must reach each replica.
apiVersion: v1
kind: Service
metadata:
  name: gateway-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: gateway}
  ports: [{name: http, port: 8080}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: gateway}
