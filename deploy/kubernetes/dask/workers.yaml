apiVersion: apps/v1
kind: Deployment
metadata:
  name: widemargin-worker
spec:
  replicas: 4
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      containers:
        - name: dask
          args:
            - worker
            - tcp://widemargin-scheduler:8786
            - --worker-port=8788
            - --nthreads=1 # One task at a time, which uses all of the pod's cores.
            - --no-nanny # Kubernetes restarts a worker that dies.
            - --no-dashboard
            - --dashboard-address=127.0.0.1:8787
          env:
            # A worker compiles for its own processor during its first tasks.
            - {name: NUMBA_CACHE_DIR, value: /tmp/machine-code}
          ports:
            - {name: dask, containerPort: 8788}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
