# Needs three secrets in .env: see docs/deployment.md.
name: partpose

x-partpose: &partpose
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 30s
  environment: &environment
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    PARTPOSE_DATABASE_URL: postgresql://partpose@postgres:5432/partpose
    PARTPOSE_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: partpose
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, partpose]
      interval: 2s
      retries: 30

  # It holds only the ids of jobs that Postgres has, so it needs no disk.
  redis:
    image: redis:7.2
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30

  migrate:
    <<: *partpose
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *partpose
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["8000:8000"]
    environment:
      <<: *environment
      PARTPOSE_ADMIN_KEYS: ${PARTPOSE_ADMIN_KEYS:?set it in .env to a digest from partpose key}
      PARTPOSE_CELL_KEYS: ${PARTPOSE_CELL_KEYS:-}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 60s

  recognition:
    <<: *partpose
    command: [worker, --queue, recognition, --workers, "${RECOGNITION_WORKERS:-2}"]

  training:
    <<: *partpose
    command: [worker, --queue, training, --queue, drawing]
    cpu_shares: 128

volumes:
  postgres:
