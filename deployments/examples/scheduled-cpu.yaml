# Every Monday at 03:00 in Berlin, on a cluster that scales to nothing in between.
#   retrainer serve --spec scheduled-cpu.yaml
name: churn-weekly
workspace: azure

data:
  path: azureml:customers@latest
  target: Churn
  task: classification

compute: {name: cpu-cluster, size: Standard_D4ds_v5, min_instances: 0, max_instances: 4}

sweep:
  search_space:
    learning_rate: {type: uniform, min_value: 0.02, max_value: 0.2}
    max_depth: {type: choice, values: [2, 3, 5, 8]}
  limits: {max_total_trials: 12}

budget: {max_node_hours: 8}

triggers:
  cron: "0 3 * * 1"
  timezone: Europe/Berlin

notify:
  blocks: [slack-webhook/ml-team]
  overdue_days: 8
