# For docker-compose.yml.
global:
  scrape_interval: 15s
  scrape_timeout: 14s  # The monitor waits a few seconds for each server that does not answer.
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: freshrec-worker
    dns_sd_configs:
      - {names: [worker], type: A, port: 9464}
  - job_name: freshrec-monitor
    static_configs:
      - targets: ["monitor:9464"]
  - job_name: freshrec-server
    authorization: {credentials_file: /keys/api_key}
    static_configs:
      - targets: ["server:9464"]
