apiVersion: 1
providers:
  - name: everypage
    type: file
    options:
      path: /etc/grafana/dashboards
