version: 1
network:
  allow: [api.example.com]
secrets:
  API_KEY: {hosts: [api.example.com], from: "env:API_KEY"}
