# Runs a script of your own. Write the data beside this file with `retrainer demo`, or point at yours.
name: diabetes-ridge

data:
  path: diabetes.csv
  target: progression

environment:
  pip_requirements: [mlflow, pandas, scikit-learn]

train:
  code: ridge.py
  command: >-
    python ridge.py --data ${{inputs.data}} --target ${{inputs.target}}
    --alpha ${{inputs.alpha}} --output ${{outputs.model}}
  inputs: {target: progression, alpha: 1.0}
  limits: {timeout: 600}

sweep:
  sampling_algorithm: grid
  search_space:
    alpha: {type: choice, values: [0.1, 10, 100]}
  objective: {primary_metric: rmse, goal: minimize}
