# A whole cluster on one machine. docs/deploy.md says how to write the .env file beside it.
name: tidemill

x-tidemill: &tidemill
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  restart: unless-stopped
  environment:
    TIDEMILL_URL: ${TIDEMILL_URL:-https://localhost}
    TIDEMILL_SECRET_KEY: ${SECRET_KEY:?}
    TIDEMILL_DATABASE_URL: postgresql://tidemill:${STATE_PASSWORD:?}@postgres/tidemill
    TIDEMILL_BROKER_URL: redis://:${REDIS_PASSWORD:?}@redis:6379/0
    TIDEMILL_STORAGE_URL: s3://tidemill
    TIDEMILL_WORKERS: ${TIDEMILL_WORKERS:-4}
    AWS_ENDPOINT_URL: http://storage:8333
    AWS_ACCESS_KEY_ID: tidemill
    AWS_SECRET_ACCESS_KEY: ${STORAGE_PASSWORD:?}
    AWS_EC2_METADATA_DISABLED: "true"
    WAREHOUSE_URL: postgresql://warehouse:${WAREHOUSE_PASSWORD:?}@postgres/warehouse
  volumes:
    - ${PROJECT:-./project}:/project
    - /project/.tidemill # each container's own
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
    storage: {condition: service_healthy}

services:
  up-1: *tidemill
  up-2: *tidemill

  worker:
    <<: *tidemill
    command: [worker]
    deploy: {replicas: 2}
    healthcheck: {disable: true}
    stop_grace_period: 90s

  proxy:
    image: caddy:2
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    environment:
      TIDEMILL_URL: ${TIDEMILL_URL:-https://localhost}
      TIDEMILL_UPSTREAMS: up-1:8750 up-2:8750
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

  postgres:
    image: postgres:15
    restart: unless-stopped
    shm_size: 1g
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      STATE_PASSWORD: ${STATE_PASSWORD:?}
      WAREHOUSE_PASSWORD: ${WAREHOUSE_PASSWORD:?}
    volumes:
      - ./databases.sh:/docker-entrypoint-initdb.d/databases.sh:ro
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      start_period: 60s

  redis:
    image: redis:7
    restart: unless-stopped
    # It keeps nothing: the database knows which steps are waiting.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      start_period: 60s

  storage:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port asks for a key, so the others stay on loopback.
    command: [server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0]
    environment:
      AWS_ACCESS_KEY_ID: tidemill
      AWS_SECRET_ACCESS_KEY: ${STORAGE_PASSWORD:?}
    volumes:
      - storage:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      start_period: 60s

volumes:
  certificates:
  postgres:
  storage:
