# Each threshold is the lag that one replica may carry for a whole minute. It is lower on the topics
# between services, where a record is a batch, and on programs, where each takes a solver.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: iv
spec:
  scaleTargetRef: {name: iv}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.hedgerow:9090
        query: sum(min_over_time(hedgerow_lag_records{topic=~"trades"}[1m]))
        threshold: "20000"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: expert-pool
spec:
  scaleTargetRef: {name: expert-pool}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.hedgerow:9090
        query: sum(min_over_time(hedgerow_lag_records{topic=~"answers"}[1m]))
        threshold: "20000"
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.hedgerow:9090
        query: sum(min_over_time(hedgerow_lag_records{topic=~"vols"}[1m]))
        threshold: "100"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: aggregator
spec:
  scaleTargetRef: {name: aggregator}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.hedgerow:9090
        query: sum(min_over_time(hedgerow_lag_records{topic=~"advice"}[1m]))
        threshold: "20000"
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.hedgerow:9090
        query: sum(min_over_time(hedgerow_lag_records{topic=~"vol-advice|exam-advice"}[1m]))
        threshold: "100"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: dpp
spec:
  scaleTargetRef: {name: dpp}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.hedgerow:9090
        query: sum(min_over_time(hedgerow_lag_records{topic=~"quotes"}[1m]))
        threshold: "20000"
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.hedgerow:9090
        query: sum(min_over_time(hedgerow_lag_records{topic=~"programs"}[1m]))
        threshold: "50"
