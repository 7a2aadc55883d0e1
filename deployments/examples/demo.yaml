# Predicts how far diabetes progresses in a year, from ten measurements of 442 patients.
# Data: Efron, Hastie, Johnstone and Tibshirani (2004), as it ships with scikit-learn.
#
# Run this again and nothing is retrained. Change a value, and `retrainer plan` says what would be.
name: diabetes

data:
  path: diabetes.csv
  target: progression

# The training job runs first, with these inputs.
train:
  trainer: sklearn
  inputs: {model: gradient_boosting}

# Each trial then overrides some. The best on validation rows becomes the challenger.
sweep:
  sampling_algorithm: random
  search_space:
    learning_rate: {type: uniform, min_value: 0.02, max_value: 0.2}
    max_depth: {type: choice, values: [1, 2, 3, 5]}
    min_samples_leaf: {type: choice, values: [5, 20, 40]}
  objective: {primary_metric: rmse, goal: minimize}
  limits: {max_total_trials: 8, max_concurrent_trials: 4, timeout: 600}

# The challenger is compared with the champion on rows that neither trained on.
promote:
  when: auto
