# A bot on Telegram and Slack. Each token is sent only to its own service, in the place where that
# service wants it, and each placeholder has the shape that the SDK checks for.
#
#   postern run -p chat-bot.yaml -- python3 bot.py
version: 1

network:
  allow:
    - host: api.telegram.org
      methods: [GET, POST]
      paths: ["/bot*/getMe", "/bot*/getUpdates", "/bot*/sendMessage"]
    - {host: slack.com, methods: [POST], paths: [/api/auth.test, /api/chat.postMessage]}

secrets:
  TELEGRAM_BOT_TOKEN:
    hosts: [api.telegram.org]
    in_path: ["/bot{}/"]
    placeholder: "123456:{random}"
  SLACK_BOT_TOKEN:
    hosts: [slack.com]
    in_form: [token]
    placeholder: "xoxb-{random}"
  OPENAI_API_KEY: {}

inference:
  providers:
    openai: {secret: OPENAI_API_KEY, models: [gpt-5-mini]}
  budget: {tokens: 500000, per: hour}
  max_output_tokens: 1024
