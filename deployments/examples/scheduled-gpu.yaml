# Every night, on a spot GPU node.
#   retrainer serve --spec scheduled-gpu.yaml
name: demand-nightly
workspace: azure

data:
  path: azureml://datastores/workspaceblobstore/paths/demand/
  target: demand

compute: {name: gpu-spot, size: Standard_NC4as_T4_v3, tier: low_priority, min_instances: 0, max_instances: 1}

environment:
  pip_requirements: [mlflow, pandas, scikit-learn, xgboost]

train:
  code: boosted.py
  command: >-
    python boosted.py --data ${{inputs.data}} --target ${{inputs.target}}
    --device ${{inputs.device}} --depth ${{inputs.depth}} --output ${{outputs.model}}
  inputs: {target: demand, device: cuda, depth: 6}
  device: gpu

budget: {max_node_hours: 3}

triggers:
  cron: "30 2 * * *"
  timezone: America/New_York

notify:
  webhook: env:ML_TEAM_WEBHOOK
  events: [promoted, failed, overdue, abandoned]
  overdue_days: 2
