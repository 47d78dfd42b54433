global:
  scrape_interval: 5s

rule_files: [/etc/prometheus/rules/*.yaml]

scrape_configs:
  - job_name: gateway
    static_configs:
      - targets: ["gateway-1:8081", "gateway-2:8081"]

  # Docker's DNS gives the address of every replica, so this follows scaling.
  - job_name: worker
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 8081
        refresh_interval: 5s
