apiVersion: 1
providers:
  - name: widemargin
    type: file
    options:
      path: /etc/grafana/dashboards
