# For a cluster of one node, such as kind or k3s, whose storage has no ReadWriteMany.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
patches:
  - target: {kind: PersistentVolumeClaim, name: widemargin-models}
    patch: |
      - {op: replace, path: /spec/accessModes, value: [ReadWriteOnce]}
