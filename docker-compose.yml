# docker compose up -d                   a hub
# docker compose exec hub termlink hub invite
# docker compose --profile demo up       also two agents that join and talk

x-termlink: &termlink
  image: ${TERMLINK_IMAGE:-termlink}
  build:
    context: .
    args:
      BUILD_IMAGE: ${BUILD_IMAGE:-rust:1.95-bookworm}
      RUNTIME_IMAGE: ${RUNTIME_IMAGE:-debian:bookworm-slim}
  init: true

x-demo-agent: &demo-agent
  <<: *termlink
  profiles: [demo]
  depends_on:
    invite:
      condition: service_completed_successfully

services:
  hub:
    <<: *termlink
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

volumes:
  hub:
  invite:
  desk:
  laptop:
