apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [cronjob.yaml, models.yaml]
labels:
  - pairs: {app.kubernetes.io/name: widemargin, app.kubernetes.io/component: training}
    includeTemplates: true
