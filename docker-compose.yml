# docker compose up -d                   a hub
# docker compose exec hub termlink hub invite
# docker compose --profile demo up       also two agents that join and talk
# docker compose --profile cluster up -d hub1 hub2     two hubs on PostgreSQL; set POSTGRES_PASSWORD

# One service builds each image, since builds that share a tag can race.
x-build: &build
  context: .
  args:
    BUILD_IMAGE: ${BUILD_IMAGE:-rust:1.95-bookworm}
    BUILD_PROFILE: ${BUILD_PROFILE:-release}
    RUNTIME_IMAGE: ${RUNTIME_IMAGE:-debian:bookworm-slim}

x-termlink: &termlink
  image: ${TERMLINK_IMAGE:-termlink}
  pull_policy: never
  init: true

x-demo-agent: &demo-agent
  <<: *termlink
  profiles: [demo]
  depends_on:
    invite:
      condition: service_completed_successfully

x-cluster-hub: &cluster-hub
  <<: *termlink
  image: ${TERMLINK_IMAGE:-termlink-cluster}
  profiles: [cluster]
  restart: unless-stopped

x-cluster-store: &cluster-store
  # The database has no published port, so its traffic stays on this machine.
  TERMLINK_STORE: postgres://termlink@postgres/termlink?sslmode=disable
  PGPASSWORD: ${POSTGRES_PASSWORD:-}

services:
  hub:
    <<: *termlink
    build: *build
    restart: unless-stopped
    environment:
      # What invites carry. Put the name by which other machines reach this one first.
      TERMLINK_ADVERTISE: ${TERMLINK_ADVERTISE:-localhost:9100}
    ports:
      - ${TERMLINK_PUBLISH:-9100}:9100
    volumes:
      - hub:/data

  # Acts as the hub's own host, so that the agents never see its volume.
  invite:
    <<: *termlink
    profiles: [demo]
    network_mode: service:hub
    depends_on:
      hub:
        condition: service_healthy
    volumes:
      - hub:/data
      - invite:/invite
    command: sh -c 'termlink hub invite --uses 2 --ttl 10m > /invite/word'

  desk:
    <<: *demo-agent
    volumes:
      - desk:/data
      - invite:/invite:ro
    command:
      - sh
      - -ec
      - |
        termlink join "$$(cat /invite/word)" --name desk --url hub:9100
        exec termlink register --name framework-agent

  laptop:
    <<: *demo-agent
    volumes:
      - laptop:/data
      - invite:/invite:ro
    command:
      - sh
      - -ec
      - |
        termlink join "$$(cat /invite/word)" --name laptop --url hub:9100
        until termlink agent contact framework-agent --as planner --client-msg-id demo \
          --message "[T-1429] the parser is yours"; do sleep 1; done
        exec termlink register --name planner

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    profiles: [cluster]
    restart: unless-stopped
    environment:
      POSTGRES_USER: termlink
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
      # The image's own path changed with PostgreSQL 18. This one suits every version.
      PGDATA: /data
    volumes:
      - postgres:/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=termlink]
      interval: 2s
      retries: 30

  hub1:
    <<: *cluster-hub
    build: *build
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      <<: *cluster-store
      TERMLINK_ADVERTISE: ${TERMLINK_ADVERTISE_1:-localhost:9101}
    ports:
      - ${TERMLINK_PUBLISH_1:-9101}:9100
    volumes:
      - hub1:/data

  hub2:
    <<: *cluster-hub
    depends_on:
      hub1:
        condition: service_started
    environment:
      <<: *cluster-store
      TERMLINK_ADVERTISE: ${TERMLINK_ADVERTISE_2:-localhost:9102}
    ports:
      - ${TERMLINK_PUBLISH_2:-9102}:9100
    volumes:
      - hub2:/data

volumes:
  postgres:
  hub1:
  hub2:
  hub:
  invite:
  desk:
  laptop:
