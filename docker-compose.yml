# echo "REDIS_PASSWORD=$(openssl rand -hex 24)" > .env
# printf 'TASKLOOM_UID=%s\nTASKLOOM_GID=%s\n' "$(id -u)" "$(id -g)" >> .env
# docker compose up -d --scale worker=4
# docker compose logs gateway      has the sign-in link
name: taskloom

x-taskloom: &taskloom
  build: .
  init: true
  # The project's owner, so that handlers can write to it. 1000 is the first user of most Linux machines.
  user: "${TASKLOOM_UID:-1000}:${TASKLOOM_GID:-1000}"
  restart: unless-stopped
  environment:
    TASKLOOM_REDIS_URL: redis://:${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}@redis:6379/0
    TASKLOOM_WORKSPACE: ${TASKLOOM_WORKSPACE:-default}
    TASKLOOM_LOG_FORMAT: json
  depends_on:
    redis: {condition: service_healthy}

services:
  redis:
    image: redis:7.4
    restart: unless-stopped
    command:
      - redis-server
      - --port
      - "6379"
      - --requirepass
      - ${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}
    volumes: [redis:/data]
    healthcheck:
      test: [CMD-SHELL, redis-cli -p 6379 ping | grep -q PONG]
      interval: 5s
      # Redis answers no PONG until it has loaded the store. The first success ends this period.
      start_period: 30m

  gateway:
    <<: *taskloom
    command: [serve, --host, 0.0.0.0, --port, "8765", --allowed-host, gateway]
    ports: ["127.0.0.1:8765:8765"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8765/healthz')"]
      interval: 10s

  worker:
    <<: *taskloom
    # Docker sends one SIGTERM, and kills after stop_grace_period. Unfinished tasks are given back before that.
    command: [worker, --grace, "100"]
    # The directory with your taskloom.toml.
    volumes: ["${TASKLOOM_PROJECT:-./examples/quickstart}:/project"]
    working_dir: /project
    stop_grace_period: 2m
    healthcheck:
      test: [CMD, taskloom, worker, --check]
      interval: 30s

volumes:
  redis:
