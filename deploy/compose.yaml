# A meta-broker with its private PostgreSQL, published on this machine's loopback for a proxy that ends TLS.
#   docker compose -f deploy/compose.yaml up --detach
#   docker compose -f deploy/compose.yaml exec meta cat /var/lib/gridmoot/admin.token
services:
  meta:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [meta, --dir, /var/lib/gridmoot, --listen, "0.0.0.0:7470", --behind-proxy]
    ports: ["127.0.0.1:7470:7470"]
    volumes: ["state:/var/lib/gridmoot"]
    init: true
    restart: unless-stopped
    shm_size: 256m
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7470/readyz"]

volumes:
  state:
