apiVersion: apps/v1
kind: Deployment
metadata:
  name: widemargin
spec:
  # The autoscaler owns `replicas`. A number here would undo its work on every apply.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 75 # The drain, then a full backlog of batches.
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: widemargin, app.kubernetes.io/component: server}
      containers:
        - name: server
          image: widemargin:local
          args: [serve, /models]
          env:
            # After SIGTERM the server goes on answering while its address is taken out of the Service.
            - {name: WIDEMARGIN_DRAIN_SECONDS, value: "10"}
            - name: WIDEMARGIN_API_KEY
              valueFrom:
                secretKeyRef: {name: widemargin, key: api-key, optional: true}
          ports:
            - {name: http, containerPort: 8080}
          # The server listens once its models are warm, so a large one gets five minutes.
          startupProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          # The server starts one worker for each core of the limit.
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: widemargin-models}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
