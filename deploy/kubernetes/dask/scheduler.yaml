apiVersion: apps/v1
kind: Deployment
metadata:
  name: widemargin-scheduler
spec:
  strategy: {type: Recreate} # Two schedulers would split the workers between them.
  selector:
    matchLabels: {app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/component: scheduler}
    spec:
      containers:
        - name: dask
          args: [scheduler, --port=8786, --no-dashboard, "--dashboard-address=127.0.0.1:8787"]
          ports:
            - {name: dask, containerPort: 8786}
          readinessProbe:
            tcpSocket: {port: dask}
          # It holds a copy of each running job's data, for workers that join or are replaced.
          resources:
            requests: {cpu: 250m, memory: 2Gi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: widemargin-scheduler
spec:
  selector: {app.kubernetes.io/component: scheduler}
  ports:
    - {name: dask, port: 8786, targetPort: dask}
