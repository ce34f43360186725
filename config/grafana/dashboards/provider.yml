apiVersion: 1
providers:
  - name: stream-logit
    type: file
    options: {path: /etc/grafana/provisioning/dashboards}
