# CPU: docker compose up
# GPU: docker compose --profile gpu up worker-gpu
# Set FEEDSCORE_HTTP_TOKEN to reach the dashboard and API at http://127.0.0.1:6066.
# To pin, set for example KAFKA_CPUS=0-1 REDIS_CPUS=2 WORKER_CPUS=3-7. See docs/scaling.md.
name: feedscore

x-feedscore: &feedscore
  build: .
  environment: &settings
    FEEDSCORE_KAFKA: kafka:19092
    FEEDSCORE_REDIS: unix:///sockets/redis.sock
    FEEDSCORE_HTTP_TOKEN: ${FEEDSCORE_HTTP_TOKEN:-}
    # With no token, HTTP stays inside the container.
    FEEDSCORE_HTTP_HOST: ${FEEDSCORE_HTTP_TOKEN:+0.0.0.0}

x-worker: &worker
  <<: *feedscore
  restart: unless-stopped
  cpuset: ${WORKER_CPUS:-}
  volumes: ["sockets:/sockets", "home:/home/feedscore"]
  stop_grace_period: 30s
  ports: ["127.0.0.1:6066:6066"]
  healthcheck:
    test: python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:6066/readyz')"
    interval: 10s
    start_period: 60s
  depends_on:
    topics: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

services:
  kafka:
    image: apache/kafka:4.4.0
    cpuset: ${KAFKA_CPUS:-}
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,DOCKER://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,DOCKER://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,DOCKER:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: DOCKER
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --list
      interval: 10s
      timeout: 20s
      retries: 12

  redis:
    image: redis:8
    cpuset: ${REDIS_CPUS:-}
    # The worker runs as another user. Only containers that mount the volume see the socket.
    command: redis-server --unixsocket /sockets/redis.sock --unixsocketperm 777
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data", "sockets:/sockets"]
    healthcheck:
      test: redis-cli ping | grep PONG
      interval: 2s
      retries: 30

  topics:
    <<: *feedscore
    command: topics create
    depends_on:
      kafka: { condition: service_healthy }

  worker: *worker

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      args: { EXTRA: gpu }
    environment:
      <<: *settings
      FEEDSCORE_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  kafka:
  redis:
  home:
  sockets:
    driver_opts: { type: tmpfs, device: tmpfs, o: mode=1777 }
