# docker compose --file deploy/compose.yaml up --build
name: widemargin

x-restricted: &restricted
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  train:
    <<: *restricted
    image: widemargin:local
    build: ..
    pull_policy: never
    command:
      - train
      - /opt/widemargin/iris.csv
      - --probability
      - --min-score=0.9
      - --publish=/models/iris
      - --keep-versions=5
    environment:
      WIDEMARGIN_PUSHGATEWAY: http://pushgateway:9091
    volumes: ["models:/models"]
    healthcheck: {disable: true}
    depends_on:
      pushgateway: {condition: service_healthy}

  server:
    <<: *restricted
    image: widemargin:local
    pull_policy: never
    command: [serve, /models]
    environment: [WIDEMARGIN_API_KEY]
    volumes: ["models:/models:ro"]
    ports: ["127.0.0.1:8080:8080"]
    stop_grace_period: 1m
    restart: unless-stopped
    depends_on:
      train: {condition: service_completed_successfully}

  # A train job is over before it can be scraped, so it leaves its metrics here.
  pushgateway:
    <<: *restricted
    image: docker.io/prom/pushgateway:v1.11.1
    command: [--persistence.file=/pushgateway/metrics]
    volumes: ["pushgateway:/pushgateway"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9091/-/ready"]
      interval: 5s
    restart: unless-stopped

  prometheus:
    <<: *restricted
    image: docker.io/prom/prometheus:v3.5.0
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    <<: *restricted
    image: docker.io/grafana/grafana:12.1.1
    environment:
      # There is no account, and so no password: visitors can look, and change nothing.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/widemargin.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  models:
  pushgateway:
  prometheus:
  grafana:
