# For a cluster with the Prometheus Operator: scraping, alerts, the dashboard, and a Pushgateway for the train job.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - ../../../grafana
  - pushgateway.yaml
  - service-monitors.yaml
  - prometheus-rule.yaml
patches:
  - patch: |
      apiVersion: batch/v1
      kind: CronJob
      metadata:
        name: widemargin-train
      spec:
        jobTemplate:
          spec:
            template:
              spec:
                containers:
                  - name: train
                    env:
                      - {name: WIDEMARGIN_PUSHGATEWAY, value: "http://widemargin-pushgateway:9091"}
