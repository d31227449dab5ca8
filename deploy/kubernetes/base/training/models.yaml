apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: widemargin-models
spec:
  accessModes: [ReadWriteMany] # The train job and the servers may be on different nodes.
  resources:
    requests: {storage: 5Gi}
