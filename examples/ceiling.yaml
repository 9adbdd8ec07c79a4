# An organisation's ceiling: the most that any project's policy can ask for. It grants nothing by
# itself. Save it as /etc/postern/ceiling.yaml, or name it with --ceiling.
version: 1

network:
  presets: [pypi, crates, github]
  allow: [github.com, api.github.com, artifacts.example.com]
  deny:
    - {host: github.com, git: {push: [refs/heads/main, "refs/tags/**"]}}

secrets:
  GITHUB_TOKEN: {hosts: [github.com, api.github.com], add: basic:x-access-token}
  ANTHROPIC_API_KEY: {}

inference:
  providers:
    anthropic: {secret: ANTHROPIC_API_KEY, models: ["claude-*"]}
  budget: {tokens: 50000000, per: day}

filesystem:
  write: [~/.cache/build]

process:
  deny: [terraform]
  env: {pass: [CI]}
  limits: {time: 8h}
