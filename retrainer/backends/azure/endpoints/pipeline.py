"""What a batch deployment runs, as Azure ML's YAML: one step reads the files, and one scores them.

Azure's model deployments would need azureml-dataset-runtime beside the model, which holds NumPy back.
"""

import re
from collections.abc import Mapping

from retrainer.backends.azure.documents import Document
from retrainer.core.code.snapshot import BUNDLED_PACKAGE
from retrainer.core.records import ModelVersion
from retrainer.programs.common.files import ROWS_FILE, SCHEMA_FILE

INPUT = "data"
OUTPUT = "predictions"
LOG = "log"
_FOLDER = {"type": "uri_folder"}
_READ = (
    f'python -m {BUNDLED_PACKAGE}.cleaning_job --data="${{{{inputs.data}}}}" --output="${{{{outputs.rows}}}}"'
)
_SCORE = (
    f'python -m {BUNDLED_PACKAGE}.predict --stream --model="${{{{inputs.model}}}}" --schema={SCHEMA_FILE} '
    f'--data="${{{{inputs.rows}}}}/{ROWS_FILE}" --output="${{{{outputs.predictions}}}}"'
)


def component_document(
    model: ModelVersion,
    version: str,
    code: str,
    reader: str,
    variables: Mapping[str, str],
    timeout: float,
    identity: Mapping[str, str] | None = None,
    *,
    logs: bool = False,
) -> Document:
    """`reader` names the first step's environment. The second runs where the model was trained."""
    assert model.lineage is not None

    def step(command: str, environment: str, inputs: Document, *outputs: str) -> Document:
        component = {"type": "command", "code": code, "command": command, "environment": environment}
        return {
            "type": "command",
            "component": component | {"inputs": inputs, "outputs": dict.fromkeys(outputs, _FOLDER)},
            "environment_variables": {
                "PYTHONUNBUFFERED": "1",
                "MLFLOW_DISABLE_TELEMETRY": "true",
                **variables,
            },
            "limits": {"timeout": max(60, int(timeout))},
            # Azure ignores an identity on the pipeline as a whole.
            **({"identity": dict(identity)} if identity else {}),
        }

    read = step(_READ, reader, {"data": _FOLDER}, "rows")
    written = [OUTPUT, LOG] if logs else [OUTPUT]
    score = step(
        f'{_SCORE} --log="${{{{outputs.{LOG}}}}}"' if logs else _SCORE,
        model.lineage.environment.reference,
        {"rows": _FOLDER, "model": {"type": "mlflow_model"}},
        *written,
    )
    return {
        "type": "pipeline",
        "name": f"retrainer_{re.sub('[^a-z0-9]', '_', model.name.lower())}_batch",
        "version": version,
        "inputs": {INPUT: _FOLDER},
        "outputs": dict.fromkeys(written, _FOLDER),
        "jobs": {
            "read": read | {"inputs": {"data": f"${{{{parent.inputs.{INPUT}}}}}"}},
            "score": score
            | {
                "inputs": {
                    "rows": "${{parent.jobs.read.outputs.rows}}",
                    "model": {"type": "mlflow_model", "path": model.uri},
                },
                "outputs": {name: f"${{{{parent.outputs.{name}}}}}" for name in written},
            },
        },
    }
