# An agent on a closed network whose only other member is the gateway. See docs/deploy.md.
#
#   make image
#   API_KEY=... AGENT_IMAGE=my-agent docker compose -f docker/compose.yaml run --rm agent my-command
name: postern

x-confined: &confined
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  read_only: true

services:
  gateway:
    <<: *confined
    image: ${POSTERN_IMAGE:-localhost/postern}
    restart: unless-stopped
    # It is on both networks, and must not route between them.
    sysctls: {net.ipv4.ip_forward: 0}
    environment:
      API_KEY: ${API_KEY:?set API_KEY to the real key}
    volumes:
      - ./compose:/etc/postern:ro
      - state:/var/lib/postern
    networks:
      closed: {ipv4_address: 172.30.99.2}
      outside: {}

  # Once the gateway serves, leaves the agent's variables and trust bundle in a volume, and ends.
  prepare:
    <<: *confined
    image: ${POSTERN_IMAGE:-localhost/postern}
    command: [env, -c, /etc/postern/gateway.yaml, agent, --wait, 60s, --write, /run/postern]
    depends_on: [gateway]
    network_mode: none
    volumes:
      - ./compose:/etc/postern:ro
      - state:/var/lib/postern
      - sandbox:/run/postern

  agent:
    <<: *confined
    image: ${AGENT_IMAGE:?set AGENT_IMAGE to an image that has sh}
    entrypoint: [sh, -c, '. /run/postern/env.sh && exec "$$@"', sh]
    command: [sh]
    user: "1000:1000"
    depends_on:
      prepare: {condition: service_completed_successfully}
    # The gateway looks names up. An engine's own resolver could carry queries out.
    dns: [127.0.0.1]
    # Even on a closed network, the host has a link-local IPv6 address.
    sysctls: {net.ipv6.conf.all.disable_ipv6: 1}
    tmpfs: [/tmp]
    volumes:
      - sandbox:/run/postern:ro
    networks:
      closed: {ipv4_address: 172.30.99.3}

networks:
  outside: {}
  closed:
    internal: true
    # Otherwise Docker gives the host an address here, and the agent reaches the host's services.
    driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}
    ipam:
      config: [{subnet: 172.30.99.0/29}]

volumes:
  state: {}
  sandbox: {}
