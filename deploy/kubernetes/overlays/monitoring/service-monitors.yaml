apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: widemargin
spec:
  jobLabel: app.kubernetes.io/name # The alerts look for job="widemargin".
  selector:
    matchLabels: {app.kubernetes.io/name: widemargin, app.kubernetes.io/component: server}
  endpoints:
    - {port: http, interval: 15s}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: widemargin-pushgateway
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: widemargin-pushgateway}
  endpoints:
    - {port: http, honorLabels: true} # Keep the train job's own `job` and `model`.
