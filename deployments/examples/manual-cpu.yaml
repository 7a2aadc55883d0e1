# Runs on this machine when somebody asks in Prefect's UI. `retrainer demo` writes the data.
#   retrainer serve --spec manual-cpu.yaml
name: diabetes-manual

data:
  path: diabetes.csv
  target: progression

# In the form, try the override train.inputs.max_depth=2, and skip the sweep.
train:
  inputs: {max_depth: 3}

sweep:
  search_space:
    learning_rate: {type: uniform, min_value: 0.02, max_value: 0.2}
  limits: {max_total_trials: 4}
