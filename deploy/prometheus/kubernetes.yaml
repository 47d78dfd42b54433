# A Prometheus configuration that finds the pods of every release of the Helm chart.
# Prometheus's account must be allowed to list and watch pods.
global:
  scrape_interval: 15s

rule_files: [rules.yaml]

scrape_configs:
  - job_name: shardkeel
    kubernetes_sd_configs:
      - role: pod
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: shardkeel;admin
        action: keep
      # An evicted pod stays listed, and would be down for ever.
      - source_labels: [__meta_kubernetes_pod_phase]
        regex: Failed|Succeeded
        action: drop
      - source_labels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_label_app_kubernetes_io_instance]
        separator: /
        target_label: shardkeel_cluster
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: instance
