# Only kafka.topic is required. docs/settings.md lists every setting.
name: churn
kafka:
  bootstrap_servers: localhost:9092
  topic: events
  # client:
  #   security_protocol: SASL_SSL
  #   sasl_mechanism: SCRAM-SHA-512
  #   sasl_plain_username: churn
  #   sasl_plain_password_file: /run/secrets/kafka-password
records:
  label: outcome
  positive: churned
  ignore: [cancel_reason]  # known only after the outcome
model:
  alpha_floor: auto
  # `stream-logit evaluate FILE --compare` shows which of these pay.
  # bins: ["*"]
  # crosses: [[plan, zip]]
  # trees: true
publish:
  every_seconds: auto
  gate: true
http:
  address: 127.0.0.1:9464
