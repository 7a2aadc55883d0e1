"""MLflow's UI over a local workspace."""

import os
import secrets
from pathlib import Path

from retrainer.backends.local.mlflow_store.database import uri_of
from retrainer.backends.local.mlflow_store.tracker import Tracker
from retrainer.backends.local.state.layout import Layout
from retrainer.core.base.atomic_files import write_privately
from retrainer.core.base.loopback import HOST, listen, port_of, url_of
from retrainer.core.errors import RetrainerError
from retrainer.core.workspace.state_folder import service_folder
from retrainer.deployments.servers import guards
from retrainer.deployments.servers.child_process import ChildProcess


class MlflowUi:
    def __init__(self, home: Path, preferred_port: int, secret: str) -> None:
        """The workspace must have been connected to, or MLflow would make its database unsafely."""
        self._layout = layout = Layout(home)
        argv = ["server", f"--host={HOST}", "--workers=1", "--app-name=basic-auth"]
        argv += [f"--backend-store-uri={uri_of(layout.database)}", "--no-serve-artifacts"]
        argv += [f"--default-artifact-root={layout.artifacts.as_uri()}"]
        env = {key: value for key, value in os.environ.items() if not key.startswith("MLFLOW_")}
        # Its job runners are half a dozen processes, for features that a training run does not use.
        env |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        folder = service_folder(home)
        env |= {guards.SECRET_VARIABLE: secret, "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex()}
        env["MLFLOW_AUTH_CONFIG_PATH"] = str(_auth_config(folder))
        with listen(preferred_port) as listener:
            self.url, descriptor = url_of(listener), listener.fileno()
            argv = [f"{__package__}.mlflow_process", str(descriptor), *argv, f"--port={port_of(listener)}"]
            self._process = ChildProcess(argv, env, folder / "mlflow.ui.log", [descriptor])

    def runs_page(self, experiment: str) -> str:
        """The UI's first page is about traces, which a training run has none of."""
        number = Tracker(self._layout).experiment(experiment)
        return f"{self.url}/#/experiments/{number}/runs"

    def check(self) -> None:
        if self._process.exit_code is not None:
            self._process.kill()
            raise RetrainerError(
                "MLflow's UI has stopped. Runs go on without it.", f"See {self._process.log}."
            )

    def stop(self) -> None:
        self._process.kill()


def _auth_config(folder: Path) -> Path:
    """The admin's password is never asked for, and the database holds only that user."""
    settings = {
        "default_permission": "NO_PERMISSIONS",
        "database_uri": uri_of(folder / "mlflow-auth.db").replace("%", "%%"),
        "admin_username": guards.MLFLOW_ADMIN,
        "admin_password": secrets.token_hex(),
        "authorization_function": f"{guards.__name__}:{guards.authenticate_for_mlflow.__name__}",
    }
    lines = ["[mlflow]", *(f"{key} = {value}" for key, value in settings.items())]
    write_privately(file := folder / "mlflow-auth.ini", "\n".join(lines))
    return file
