"""The PyTorch trainer with a pretrained model, run in the test's own process."""

import base64
import json
import re
import shutil
import sys
from functools import partial

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

from retrainer.core.code.pretrained import revisions_of
from retrainer.core.records import Run
from retrainer.programs.common.errors import InputError
from retrainer.programs.portable.cells.images import STORE_VARIABLE
from retrainer.programs.training import train_pretrained
from retrainer.programs.training.frameworks import pretrained
from tests.pictures import encoded, picture, write_classes
from tests.trainers import HAS_GPU, together

pytestmark = together
NEW = pd.DataFrame({"image": [base64.b64encode(encoded(picture(e, 999))).decode() for e in ("red", "blue")]})
on_each_device = pytest.mark.parametrize(
    "device",
    [
        "cpu",
        pytest.param(
            "gpu", marks=[pytest.mark.gpu, pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU")]
        ),
    ],
)


@pytest.fixture
def fit(project, image_model, monkeypatch, tmp_path_factory):
    write_classes(project.folder / "photos", range(60))
    project.write_spec(data={"path": "photos", "target": "label"})
    project.workspace.layout.create()
    data = project.workspace.resources.ensure_data(project.spec(), None, Run("test"))
    parts = project.home / "datasets" / data.id
    monkeypatch.setenv(STORE_VARIABLE, str(project.home / "images/churn"))
    monkeypatch.setattr(pretrained, "pretrained_folder", lambda *_: image_model)

    def run(*words):
        output = tmp_path_factory.mktemp("model")
        flags = [f"--data={parts / 'train.csv'}", f"--schema={parts / 'schema.json'}", f"--output={output}"]
        monkeypatch.setattr(sys, "argv", ["train", *flags, "--target=label", *words])
        train_pretrained.main()
        return output, mlflow.pyfunc.load_model(str(output))

    return run


def weights(folder):
    return next(folder.rglob("model.safetensors")).read_bytes()


@on_each_device
def test_fine_tuning_that_is_cut_short_resumes_to_the_same_model(
    fit, image_model, tmp_path, monkeypatch, capsys, device
):
    from retrainer.programs.training.fit import checkpoints, loop
    from retrainer.programs.training.frameworks.fine_tuning import _Tuning

    monkeypatch.setattr(loop, "_PRINT_SECONDS", -1)
    words = ("--epochs=3", "--refit=true", "--learning-rate=0.001", f"--device={device}")
    folder, whole = fit(*words)
    train = _Tuning.train
    monkeypatch.setattr(checkpoints, "SHARE", 1e9)
    with monkeypatch.context() as patch:
        patch.setattr(
            _Tuning, "train", lambda self, step, rate: 1 / 0 if step == 2 else train(self, step, rate)
        )
        with pytest.raises(ZeroDivisionError):
            fit(*words, f"--checkpoints={tmp_path / 'kept'}")

    _, resumed = fit(*words, f"--checkpoints={tmp_path / 'kept'}")

    said = capsys.readouterr().out
    assert "Resuming from the checkpoint of epoch 2" in said
    assert device == "gpu" or len(set(re.findall("Epoch 3.*", said))) == 1 < said.count("Epoch 3")
    assert (weights(folder) != weights(image_model), list(whole.predict(NEW))) == (True, ["red", "blue"])
    rated = [each.get_raw_model().predict_proba(NEW) for each in (whole, resumed)]
    np.testing.assert_allclose(*rated, atol=1e-6 if device == "cpu" else 0.05)


def test_fine_tuning_moves_the_weights_by_about_its_rate(fit, image_model):
    from safetensors.numpy import load

    folder, _ = fit("--epochs=1", "--learning-rate=0.001", "--weight-decay=0", "--device=cpu")

    before, after = (load(weights(each))["layernorm.bias"] for each in (image_model, folder))
    assert 1e-4 < np.median(abs(after - before)) < 1e-2


def test_pictures_are_streamed_by_processes_that_are_not_forked_too(fit, monkeypatch):
    from retrainer.programs.training.frameworks import fine_tuning

    monkeypatch.setattr(
        fine_tuning, "DataLoader", partial(fine_tuning.DataLoader, multiprocessing_context="spawn")
    )

    assert list(fit("--epochs=1", "--device=cpu")[1].predict(NEW)) == ["red", "blue"]


def test_a_model_that_knows_one_size_takes_another(fit, monkeypatch, tmp_path):
    from transformers import ViTConfig, ViTModel

    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    ViTModel(ViTConfig(**sizes, image_size=32)).save_pretrained(tmp_path / "vit")
    monkeypatch.setattr(pretrained, "pretrained_folder", lambda *_: tmp_path / "vit")

    assert list(fit("--image-size=64", "--device=cpu")[1].predict(NEW)) == ["red", "blue"]


@on_each_device
def test_only_a_gpu_fine_tunes_unasked_and_the_model_holds_its_weights(fit, image_model, capsys, device):
    folder, model = fit(f"--device={device}")

    assert ("Epoch 1" in capsys.readouterr().out) == (device == "gpu")
    assert list(model.predict(NEW)) == ["red", "blue"]
    assert device == "gpu" or weights(folder) == weights(image_model)
    with pytest.raises(ValueError, match="a path or a URL is not read"):
        model.predict(pd.DataFrame({"image": ["photos/red/0000.png"]}))


def test_a_model_s_revision_follows_its_files_and_a_pickle_is_refused(project, image_model):
    folder = shutil.copytree(image_model, project.folder / "tiny")
    project.write_spec(train={"inputs": {"model_name": "tiny"}})
    first = revisions_of(project.spec())

    (folder / "modeling.py").write_text("raise SystemExit")
    assert revisions_of(project.spec()) == first
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": 64}))
    assert revisions_of(project.spec()) != first
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="A pickle could run code"):
        revisions_of(project.spec())
