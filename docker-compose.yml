# With Proxmox:  cp .env.example .env, set PVEGATE_UPSTREAM in it, docker compose up -d
# Without:       docker compose up demo
# Teams, ranges and other settings go in deploy/config/pvegate.yaml, if you want any.
name: pvegate

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "5"}

services:
  pvegate:
    <<: *confined
    build: .
    command: [serve]
    hostname: pvegate
    env_file:
      - {path: .env, required: false}
    environment:
      PVEGATE_REDIS_URL: ${PVEGATE_REDIS_URL:-redis://redis:6379}
      PVEGATE_CONFIG: ${PVEGATE_CONFIG:-/config}
      # How doctor begins the commands that it prints.
      PVEGATE_COMMAND: docker compose exec -T pvegate pvegate
      # Named here so that they may also come from the shell.
      PVEGATE_UPSTREAM:
      PVEGATE_UPSTREAM_FINGERPRINT:
      PVEGATE_TLS_NAME:
      PVEGATE_PORT: ${PVEGATE_PORT:-8006}
    ports: ["${PVEGATE_PORT:-8006}:8006"]
    networks: [default, store]
    volumes:
      # Holds the key that seals what is in Redis. Keep or delete the two volumes together.
      - data:/var/lib/pvegate
      # The directory and not the file, which may be absent, and which editors replace.
      - ./deploy/config:/config:ro,z
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, pvegate, healthcheck, --ready]
      interval: 5s
      timeout: 5s
      start_period: 10s
    # pvegate finishes its work before it stops, for up to stop-wait. Raise the two together.
    stop_grace_period: 6m
    restart: unless-stopped

  redis:
    <<: *confined
    image: redis:8-alpine
    user: redis
    # A job is on disk before its client is answered, and no key is ever evicted.
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory, 384mb, --maxmemory-policy, noeviction, --protected-mode, "no"]
    # Redis has no password: it is not published, and only pvegate shares its network.
    networks: [store]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      timeout: 5s
      start_period: 30s
    restart: unless-stopped

  demo:
    <<: *confined
    profiles: [demo]
    build: .
    command: [demo, --serve, --listen, ":8026"]
    ports: ["127.0.0.1:8026:8026"]
    tmpfs: [/tmp]
    healthcheck: {disable: true}

networks:
  store: {internal: true}

volumes:
  data:
  redis:
