# Needs HEDGEROW_TOKEN and GRAFANA_PASSWORD, in .env or the environment. See docs/operations.md.
name: hedgerow

x-restricted: &restricted
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-often: &often
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 2m

x-settings: &settings
  HEDGEROW_KAFKA: kafka:9092
  HEDGEROW_REDIS: redis:6379
  HEDGEROW_HOST: 0.0.0.0
  HEDGEROW_PARTITIONS: ${HEDGEROW_PARTITIONS:-8}
  HEDGEROW_RETENTION_DAYS: ${HEDGEROW_RETENTION_DAYS:-7}

x-hedgerow: &hedgerow
  <<: *restricted
  image: hedgerow
  pull_policy: never
  init: true
  stop_grace_period: 30s
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}
  healthcheck:
    <<: *often
    test:
      - CMD
      - python
      - -c
      - |
        import http.client, os
        service = http.client.HTTPConnection("127.0.0.1", int(os.environ["HEDGEROW_PORT"]))
        service.request("GET", "/ready")
        raise SystemExit(service.getresponse().status != 200)

services:
  iv:
    <<: *hedgerow
    # The other services share this image.
    build: .
    command: [serve, iv]
    environment: {<<: *settings, HEDGEROW_PORT: 9101}

  expert-pool:
    <<: *hedgerow
    command: [serve, expert-pool]
    environment: {<<: *settings, HEDGEROW_PORT: 9102}

  aggregator:
    <<: *hedgerow
    command: [serve, aggregator]
    environment: {<<: *settings, HEDGEROW_PORT: 9103}

  dpp:
    <<: *hedgerow
    command: [serve, dpp]
    environment: {<<: *settings, HEDGEROW_PORT: 9104}

  feed:
    <<: *hedgerow
    command: feed ${FEED:-simulated}
    environment: {<<: *settings, HEDGEROW_PORT: 9105}

  gateway:
    <<: *hedgerow
    command: [serve, gateway]
    environment:
      <<: *settings
      HEDGEROW_PORT: 8080
      HEDGEROW_TOKEN: ${HEDGEROW_TOKEN:?set it in .env, as docs/operations.md shows}
      HEDGEROW_TOKENS: ${HEDGEROW_TOKENS:-}
    ports: ["127.0.0.1:8080:8080"]
    networks:
      default: {aliases: [gateway-replicas]}

  kafka:
    <<: *restricted
    image: apache/kafka:4.1.1
    env_file: k8s/standalone/settings/kafka.env
    # A broker tells each client where to connect, so the host needs a listener of its own.
    environment:
      KAFKA_LISTENERS: PLAINTEXT://0.0.0.0:9092,HOST://0.0.0.0:9094,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
    ports: ["127.0.0.1:9092:9094"]
    # Its compression libraries are unpacked in /tmp and loaded from there.
    tmpfs: ["/tmp:exec", "/opt/kafka/config:uid=1000", "/opt/kafka/logs:uid=1000"]
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 30s
    healthcheck:
      <<: *often
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9092"]

  redis:
    <<: *restricted
    image: redis:8.2
    user: redis
    command: [redis-server, --appendonly, "yes", --save, ""]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *often
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  prometheus:
    <<: *restricted
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./k8s/standalone/settings/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/hedgerow/rules/alerts.yml:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *often
      test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *restricted
    image: grafana/grafana:12.2.0
    env_file: k8s/standalone/settings/grafana.env
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env, as docs/operations.md shows}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./k8s/standalone/settings/grafana-source.yml:/etc/grafana/provisioning/datasources/hedgerow.yml:ro
      - ./k8s/standalone/settings/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/hedgerow.yml:ro
      - ./monitoring/dashboards:/etc/hedgerow/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *often
      test: [CMD, wget, -qO-, "http://127.0.0.1:3000/api/health"]

volumes:
  kafka:
  redis:
  prometheus:
  grafana:
