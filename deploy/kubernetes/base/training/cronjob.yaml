apiVersion: batch/v1
kind: CronJob
metadata:
  name: widemargin-train
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      activeDeadlineSeconds: 21600
      backoffLimit: 2
      podFailurePolicy:
        rules:
          # Bad input (2) and a model that was withheld (3) would only happen again.
          - action: FailJob
            onExitCodes: {containerName: train, operator: In, values: [2, 3]}
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: train
              image: widemargin:local
              args:
                - train
                - /opt/widemargin/iris.csv
                - --probability
                - --min-score=0.9
                - --publish=/models/iris
                - --keep-versions=5
              # The job takes its threads and its cache size from these limits.
              resources:
                requests: {cpu: 500m, memory: 1Gi}
                limits: {cpu: "4", memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: models, mountPath: /models}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: models
              persistentVolumeClaim: {claimName: widemargin-models}
            - name: tmp
              emptyDir: {sizeLimit: 10Gi}
