apiVersion: apps/v1
kind: Deployment
metadata:
  name: each
spec:
  template:
    metadata:
      labels: {image: hedgerow}
    spec:
      securityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
      terminationGracePeriodSeconds: 45
      containers:
        - name: hedgerow
          image: hedgerow:0.2.0
          envFrom:
            - configMapRef: {name: hedgerow}
          env:
            - name: HEDGEROW_KAFKA_PASSWORD
              valueFrom:
                secretKeyRef: {name: hedgerow, key: kafka-password, optional: true}
            - name: HEDGEROW_REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: hedgerow, key: redis-password, optional: true}
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Loading a large checkpoint delays this page, and a restart would only load it again.
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 20
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: tls, mountPath: /etc/hedgerow/tls, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {sizeLimit: 256Mi}}
        - {name: tls, secret: {secretName: hedgerow-tls, optional: true}}
