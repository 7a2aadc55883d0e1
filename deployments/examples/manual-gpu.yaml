# Runs on a serverless GPU node when somebody asks in Prefect's UI, through the team's work pool.
#   retrainer serve --spec manual-gpu.yaml --pool ml-workers
name: demand-manual
workspace: azure

data:
  path: azureml:demand@latest
  target: demand

environment:
  pip_requirements: [mlflow, pandas, scikit-learn, xgboost]

train:
  code: boosted.py
  command: >-
    python boosted.py --data ${{inputs.data}} --target ${{inputs.target}}
    --device ${{inputs.device}} --depth ${{inputs.depth}} --output ${{outputs.model}}
  inputs: {target: demand, device: cuda, depth: 6}
  device: gpu
  resources: {instance_type: Standard_NC4as_T4_v3}

budget: {max_node_hours: 3}
