# A Dask cluster for `widemargin train --cluster tcp://widemargin-scheduler:8786`.
# The image must be built with EXTRA_PACKAGES=distributed, and be the one that the train job uses.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [scheduler.yaml, workers.yaml, network-policy.yaml]
labels:
  - pairs: {app.kubernetes.io/name: widemargin}
    includeSelectors: true
patches:
  - {path: restricted-pod.yaml, target: {kind: Deployment}}
