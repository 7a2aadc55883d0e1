import pytest
import yaml

from retrainer.backends.azure.assets import environment_definitions
from retrainer.backends.azure.provisioning import vm_sizes
from retrainer.core.errors import UsageError
from tests.project import ROOT
from tests.stand_in import assets

pytestmark = pytest.mark.azure

CURATED = "azureml://registries/azureml/environments"


def ensure(cloud, environment, *overrides):
    return cloud.workspace.resources.ensure_environment(cloud.spec(f"environment={environment}", *overrides))


def test_the_same_dependencies_give_one_version_and_a_changed_pin_another(cloud, azure):
    def conda(*pip):
        (cloud.folder / "env.yml").write_text(
            yaml.dump({"dependencies": ["python=3.10", "zstd", {"pip": list(pip)}]})
        )
        return ensure(cloud, "{image: my/image:1, conda_file: env.yml}")

    first, again, changed = conda("a==1", "B"), conda("b", "a == 1"), conda("a==2", "b")
    assert (first.reused, again.reused, again.reference) == (False, True, first.reference)
    assert azure.versions("environments") == {"retrainer-churn": [first.version, changed.version]}
    sent = azure.assets["environments"]["retrainer-churn"][first.version]["properties"]
    *conda_part, pip_part = yaml.safe_load(sent["condaFile"])["dependencies"]
    assert (sent["image"], conda_part) == ("my/image:1", ["python=3.10", "pip", "zstd"])
    assert {"a==1", "scikit-learn", "mlflow-skinny<=3.15.0", "azureml-mlflow>=1.62.0.post6"} < set(
        pip_part["pip"]
    )


def test_a_build_context_is_uploaded_once_and_without_secrets_or_data(cloud, azure):
    (cloud.folder / "Dockerfile").write_text("FROM base\n")
    (cloud.folder / ".env").write_text("PASSWORD=1")
    first = ensure(cloud, "{name: mine, build: {path: .}}")
    build = azure.assets["environments"]["mine"][first.version]["properties"]["build"]
    container, prefix = azure.locate(build["contextUri"])
    assert (azure.storage.names(container, prefix), build["dockerfilePath"]) == (
        [f"{prefix}Dockerfile"],
        "Dockerfile",
    )
    azure.requests.clear()
    assert (ensure(cloud, "{name: mine, build: {path: .}}").reused, azure.writes()) == (True, [])
    (cloud.folder / "Dockerfile").write_text("FROM other\n")
    second = ensure(cloud, "{name: mine, build: {path: .}}")
    assert ensure(cloud, "azureml:mine@latest").reference == second.reference != first.reference
    assert ensure(cloud, f"azureml://environments/mine/versions/{first.version}").reference == first.reference


def test_a_curated_environment_is_pinned_to_the_version_that_is_latest_now(cloud, azure, monkeypatch):
    before = ensure(cloud, f"{CURATED}/sklearn-1.5/labels/latest")
    assert before.reference == f"{CURATED}/sklearn-1.5/versions/31"
    monkeypatch.setitem(assets.CURATED, "sklearn-1.5", ["31", "32"])
    assert ensure(cloud, f"{CURATED}/sklearn-1.5/labels/latest").resolved != before.resolved
    assert ensure(cloud, before.reference) == before
    assert azure.writes() == []
    with pytest.raises(UsageError, match=r"CUDA 11\.3"):
        ensure(
            cloud,
            f"{CURATED}/acpt-pytorch-1.11-cuda11.3/labels/latest",
            "compute.size=Standard_NC40ads_H100_v5",
        )


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ("{pip_requirements: [./src]}", "cannot install from a path"),
        ("{pip_requirements: [mlflow==3.18.0]}", "Allow MLflow 3.15.0 or older"),
        ("{build: {path: src}}", "no Dockerfile"),
        ("{build: {path: src}, image: a}", "give one of"),
        ("sklearn-1.5", "write azureml:NAME:VERSION"),
    ],
)
def test_an_environment_that_cannot_build_is_refused(cloud, environment, message):
    cloud.write_script()
    with pytest.raises(UsageError, match=message):
        ensure(cloud, environment)


def test_the_trainers_pins_are_the_tested_versions():
    tested = {line.partition(" ;")[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
    packages = environment_definitions.with_decoder(environment_definitions.trainer_definition()).packages
    assert {*packages.pip, *packages.support} <= tested


@pytest.mark.parametrize(
    ("size", "retired"),
    [
        *(
            (f"Standard_{size}", True)
            for size in ("NC6", "NC24r", "NC12_Promo", "NC6s_v2", "NC24rs_v3", "ND6s", "NV12")
        ),
        *(
            (f"Standard_{size}", False)
            for size in ("NC4as_T4_v3", "ND40rs_v2", "NV6ads_A10_v5", "NC24ads_A100_v4", "M128ms")
        ),
    ],
)
def test_only_retired_sizes_are_refused(size, retired):
    try:
        vm_sizes.check_size(size.upper())
    except UsageError:
        assert retired
    else:
        assert not retired


@pytest.mark.parametrize(
    ("text", "cuda"),
    [
        ("openmpi4.1.0-cuda10.2-cudnn8-ubuntu18.04", (10, 2)),
        ("FROM nvidia/cuda:12.4.1-runtime", (12, 4)),
        ("tensorflow-2.16-cuda12", (12, None)),
        ("cudatoolkit=11.1", (11, 1)),
        ("pytorch-cuda=11.7", (11, 7)),
        ("torch==2.1.0+cu118", (11, 8)),
        ("cupy-cuda11x", (11, None)),
        ("openmpi5.0-ubuntu24.04 cudnn9", None),
    ],
)
def test_a_cuda_version_is_read_from_a_name(text, cuda):
    assert vm_sizes.cuda_in([text]) == cuda
