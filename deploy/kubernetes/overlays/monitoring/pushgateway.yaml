# A train job is over before it can be scraped, so it leaves its metrics here.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: widemargin-pushgateway
spec:
  serviceName: widemargin-pushgateway
  selector:
    matchLabels: {app.kubernetes.io/name: widemargin-pushgateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: widemargin-pushgateway}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pushgateway
          image: docker.io/prom/pushgateway:v1.11.1
          # If a restart lost the time of the last success, a job that had stopped would never look stale.
          args: [--persistence.file=/data/metrics]
          ports:
            - {name: http, containerPort: 9091}
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: widemargin-pushgateway
  labels: {app.kubernetes.io/name: widemargin-pushgateway}
spec:
  selector: {app.kubernetes.io/name: widemargin-pushgateway}
  ports:
    - {name: http, port: 9091, targetPort: http}
