# `make .env` draws the secrets, and `docker compose up` starts the service on 127.0.0.1:8000.
# Add `--profile gpu` for the neural forecasters. See docs/operating.md.
name: stresscast

x-redis-url: &redis-url redis://:${REDIS_PASSWORD:?run make .env}@redis:6379/0

x-stresscast: &stresscast
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file: [{ path: settings.env, required: false }]
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-worker: &worker
  <<: *stresscast
  environment:
    STRESSCAST_DATABASE_URL: postgresql://stresscast_worker:${WORKER_PASSWORD:?run make .env}@postgres/stresscast
    STRESSCAST_REDIS_URL: *redis-url
    STRESSCAST_HEARTBEAT_FILE: /tmp/heartbeat
  healthcheck:
    test: ["CMD-SHELL", "find /tmp/heartbeat -mmin -1 | grep -q ."]
    interval: 15s
    start_period: 60s

services:
  postgres:
    image: postgres:18
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_DB: stresscast
      POSTGRES_USER: stresscast_owner
      POSTGRES_PASSWORD: ${OWNER_PASSWORD:?run make .env}
    # The detail line of an error can quote a row of the vault.
    command: [postgres, -c, max_wal_size=4GB, -c, log_error_verbosity=terse]
    volumes: ["database:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, stresscast_owner, --dbname, stresscast]
      interval: 5s
      retries: 20

  # Redis only wakes workers. It stores nothing that matters, so it has no volume.
  redis:
    image: redis:8
    user: redis
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make .env}
    command: [sh, -c, 'exec redis-server --save "" --requirepass "$$REDISCLI_AUTH"']
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s

  migrate:
    <<: *stresscast
    command: [migrate]
    restart: "no"
    environment:
      STRESSCAST_DATABASE_URL: postgresql://stresscast_owner:${OWNER_PASSWORD:?run make .env}@postgres/stresscast
      STRESSCAST_API_PASSWORD: ${API_PASSWORD:?run make .env}
      STRESSCAST_WORKER_PASSWORD: ${WORKER_PASSWORD:?run make .env}
    volumes: ["backups:/home/stresscast/backups"]
    depends_on:
      postgres: { condition: service_healthy }

  api:
    <<: *stresscast
    # A proxy on the host arrives from the network's gateway, which is believed while PUBLISH is a loopback address.
    entrypoint:
      - sh
      - -c
      - export FORWARDED_ALLOW_IPS="$${FORWARDED_ALLOW_IPS:-$$(python -m stresscast_api.gateway "$$0")}"; exec stresscast "$$@"
      - ${PUBLISH:-127.0.0.1:8000}
    command: [api, --host, 0.0.0.0]
    environment:
      STRESSCAST_DATABASE_URL: postgresql://stresscast_api:${API_PASSWORD:?run make .env}@postgres/stresscast
      STRESSCAST_REDIS_URL: *redis-url
      STRESSCAST_ADMIN_TOKEN: ${STRESSCAST_ADMIN_TOKEN:?run make .env}
      # Docker keeps containers' own files on the same disk as the database's volume.
      STRESSCAST_DISK_PATH: /
    ports: ["${PUBLISH:-127.0.0.1:8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health', timeout=8)"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *worker
    command: [worker, --queues, "score,cpu"]

  scheduler:
    <<: *worker
    command: [scheduler]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      args: { EXTRAS: "[foundation]", TORCH_INDEX: "${TORCH_INDEX:-}" }
    command: [worker, --queues, "cpu,gpu"]
    volumes: ["weights:/home/stresscast/weights"]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  backups:
  database:
  weights:
