global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One dashboard reports the whole cluster. A second target would double every sum.
  - job_name: everypage
    basic_auth:
      username: prometheus
      password_file: /run/secrets/dashboard_password
    static_configs:
      - targets: ["dashboard:8377"]
