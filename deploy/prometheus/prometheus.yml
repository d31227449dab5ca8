global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: widemargin
    static_configs:
      - targets: ["server:8080"]
  - job_name: pushgateway
    honor_labels: true # Keep the train job's own `job` and `model`.
    static_configs:
      - targets: ["pushgateway:9091"]
