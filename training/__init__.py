"""What runs on the compute target: read, split, train, predict.

Jobs get a copy of this folder under another package name, so imports in it are relative.
"""

import os

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
