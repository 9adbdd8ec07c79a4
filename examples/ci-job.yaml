# A build that downloads its dependencies and uploads one artifact. An install script that turns
# hostile finds no token, and nowhere else to send anything.
#
#   postern run -p ci-job.yaml -- make release
version: 1

network:
  presets: [pypi, crates, github]
  allow:
    - {host: artifacts.example.com, methods: [PUT], paths: ["/builds/app/**"]}

secrets:
  UPLOAD_TOKEN:
    hosts: [artifacts.example.com]
    from: env:CI_UPLOAD_TOKEN

process:
  env: {pass: [CI]}
  limits: {time: 30m, file_size: 2GiB}
