"""The example project that `retrainer demo` writes."""

from importlib.resources import files
from pathlib import Path

from retrainer.core.base.atomic_files import replacing, write_atomically

DATA_FILE = "diabetes.csv"


def write_demo(folder: Path) -> Path:
    """Writes the files that are missing, so that edits survive. Returns the spec."""
    folder.mkdir(exist_ok=True)
    spec, data = folder / "retrainer.yaml", folder / DATA_FILE
    if not data.exists():
        from sklearn.datasets import load_diabetes

        with replacing(data) as temporary:
            rows = load_diabetes(as_frame=True, scaled=False).frame
            rows.rename(columns={"target": "progression"}).to_csv(temporary, index=False, float_format="%g")
    if not spec.exists():
        example = files("retrainer.deployments").joinpath("examples", "demo.yaml")
        write_atomically(spec, example.read_text(encoding="utf-8"))
    return spec
