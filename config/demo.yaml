# For the demo stream, in docker-compose.yml.
name: churn
kafka:
  topic: customers
records:
  label: churned
challengers:
  no_usage:
    records: {ignore: [usage]}
publish:
  every_seconds: 3
metrics:
  window: 1000
  slices: [plan, region]
