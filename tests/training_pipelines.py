"""A pipeline for a spec's `train`, whose model cannot take raw rows: it knows `load`, and not `usage`."""

import textwrap

import yaml

from tests.job_files import LOGGING

# `rows` are the raw rows. What is in them at the end is written out.
SCALE = """
import csv, os, pathlib, sys

given = pathlib.Path(sys.argv[1])
(source,) = [given] if given.is_file() else given.glob("*.csv")
rows = list(csv.DictReader(source.open()))
for row in rows:
    row["load"] = float(row.pop("usage")) * 10 + 50
{more}
with open(pathlib.Path(sys.argv[2], "rows.csv"), "w") as file:
    writer = csv.DictWriter(file, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
"""
FIT = """
rows, folder, threshold = pathlib.Path(sys.argv[1], "rows.csv"), pathlib.Path(sys.argv[2]), float(sys.argv[3])
{more}
log("rows", len(rows.read_text().splitlines()) - 1)
log("fit", -abs(threshold - 50))
(folder / "code").mkdir(parents=True)
(folder / "MLmodel").write_text("flavors: {{python_function: {{loader_module: rule, code: code}}}}")
(folder / "code/rule.py").write_text(
    "class Rule:\\n"
    "    def predict(self, rows):\\n"
    f"        return (rows['load'] > {{threshold}}).map({{{{True: 'yes', False: 'no'}}}})\\n"
    "def _load_pyfunc(path): return Rule()\\n"
)
"""


def steps():
    return {
        "scale": {
            "code": "scale",
            "command": "python main.py ${{inputs.raw}} ${{outputs.rows}}",
            "inputs": {"raw": "${{parent.inputs.raw}}"},
            "outputs": {"rows": {"type": "uri_folder"}},
        },
        "fit": {
            "code": "fit",
            "command": "python main.py ${{inputs.rows}} ${{outputs.model}} ${{inputs.threshold}}",
            "inputs": {
                "rows": "${{parent.jobs.scale.outputs.rows}}",
                "threshold": "${{parent.inputs.threshold}}",
            },
            "outputs": {"model": {"type": "mlflow_model"}},
        },
    }


def write_script(project, step, text):
    (project.folder / step).mkdir(exist_ok=True)
    (project.folder / step / "main.py").write_text(text)


def write_pipeline(project, jobs=None, *, scale="", fit="", train=(), fields=(), **sections):
    """`scale` and `fit` are more lines for those steps' scripts."""
    write_script(project, "scale", SCALE.format(more=textwrap.dedent(scale)))
    write_script(project, "fit", LOGGING + FIT.format(more=textwrap.dedent(fit)))
    inputs = {"raw": {"type": "uri_folder", "path": "sample"}, "threshold": 50}
    document = {"type": "pipeline", "inputs": inputs, "jobs": steps() | (jobs or {}), **dict(fields)}
    (project.folder / "pipeline.yml").write_text(yaml.safe_dump(document, sort_keys=False))
    project.write_spec(train={"file": "pipeline.yml", "prepare": ["scale"], **dict(train)}, **sections)
