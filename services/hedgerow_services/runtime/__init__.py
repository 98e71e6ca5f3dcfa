"""The one package that touches Faust, Kafka and Redis.

`broker` speaks to Kafka, `hosting` turns records into records through stages, `partitions` joins
the two exactly once, and `operations` holds what the commands do. `app.run` starts a service.
"""
