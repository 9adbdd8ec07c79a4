version: 1
sandboxes:
  agent:
    policy: agent.yaml
    listen: 172.30.99.2:3128
    clients: [172.30.99.3]
