"""The programs that run inside jobs and endpoints, and all that they import.

A job gets a copy of this folder under another package name, so imports in it are relative. Each loose file is
one program, and `training` links to the bundled trainers. A job's environment may hold an older Python than
retrainer's, and each subfolder says which one it must run on.
"""

import os

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
