"""What runs on the compute target: read, split, train, predict.

Jobs get a copy of this folder under another package name, so imports in it are relative. The loose files are
the programs that jobs run, and stored requests name them, so they keep their paths. A job's environment may
hold an older Python than retrainer's, and each subfolder says which one it must run on.
"""

import os

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
