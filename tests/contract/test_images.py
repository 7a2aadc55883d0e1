"""Pictures and pretrained models, through whole runs on each workspace."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from PIL import Image, ImageEnhance

from retrainer.core.data.images import images_of
from retrainer.core.errors import UsageError
from retrainer.core.monitoring.log_and_findings import prediction_log_of
from retrainer.programs.portable.cells.images import content_hash
from tests.contract.test_own_data_and_code import predicted
from tests.endpoints import Client
from tests.pictures import encoded, picture, questions, write_classes, write_text_model
from tests.project import azure_in_soak

pytestmark = [pytest.mark.usefixtures("prefect_server", "warm_jobs")]
DATA = {"path": "photos", "target": "label"}
PLAIN = """
import base64, pathlib, sys, mlflow, pandas as pd
sys.modules["retrainer"] = None
cells = [base64.b64encode(pathlib.Path(each).read_bytes()).decode() for each in sys.argv[2:]]
print(*mlflow.pyfunc.load_model(sys.argv[1]).predict(pd.DataFrame({"image": cells})))
"""
SCRIPT = """
import csv, os, pathlib, sys
rows, images, output = list(csv.DictReader(open(sys.argv[1]))), *map(pathlib.Path, sys.argv[2:])
assert all((images / row["image"]).read_bytes().startswith(b"\\x89PNG") for row in rows)
print("given", len(rows), "rows and", len(os.listdir(images)), "files")
(output / "code").mkdir(parents=True)
(output / "MLmodel").write_text("flavors: {python_function: {loader_module: hue, code: code}}")
(output / "code/hue.py").write_text('''
import base64, io, numpy, PIL.Image
class Hue:
    def predict(self, rows):
        means = [numpy.mean(PIL.Image.open(io.BytesIO(base64.b64decode(e))), (0, 1)) for e in rows["image"]]
        return numpy.array(["red" if red > blue else "blue" for red, _, blue in means])
def _load_pyfunc(path): return Hue()
''')
"""


def stored(project):
    return project.workspace.store.list(images_of(project.name))


def pictures(project):
    return {name: stamp for name, stamp in stored(project).items() if not name.startswith(".")}


def as_text(image):
    return base64.b64encode(encoded(image)).decode()


def labels_of(answers):
    return list(answers.image.str.partition("/")[0])


@azure_in_soak
def test_a_folder_of_pictures_is_trained_on_served_and_scored(anywhere, cli, image_model):
    photos = write_classes(anywhere.folder / "photos", range(60))
    (photos / "red/Thumbs.db").write_text("stray")
    (photos / "red/cut.PNG").write_bytes(encoded(picture())[:200])
    train = {"inputs": {"model_name": str(image_model)}}
    anywhere.write_spec(data=DATA, train=train, deploy={"online": True}, monitor={})

    result = anywhere.run()

    assert (result.outcome, result.data.rows, result.challenger) == ("promoted", 60, 1)
    assert len(pictures(anywhere)) == 60
    client, blue = Client(anywhere, cli), picture("blue", 999)
    asked = {"input_data": {"columns": ["image"], "data": [[as_text(blue)], [as_text(picture("red", 998))]]}}
    assert client.post(asked).json() == ["blue", "red"]
    answer = client.post(encoded(blue, "JPEG"), **{"Content-Type": "image/jpeg"})
    assert answer.json() == {"predictions": ["blue"]}
    for cell in (
        str(photos / "red/0000.png"),
        "http://127.0.0.1/a.png",
        next(iter(pictures(anywhere))),
        None,
    ):
        assert client.post({"dataframe_records": [{"image": cell}]}).status_code in (400, 424)
    answers = predicted(anywhere, cli, photos).set_index("image", drop=False)
    assert answers.prediction.pop("red/cut.PNG") == ""
    assert list(answers.prediction.drop("red/cut.PNG", errors="ignore")) == labels_of(answers)[:-1]
    if anywhere.kind == "local":
        store = anywhere.workspace.store
        log = b"".join(
            store.get(prediction_log_of("churn") / n) for n in store.list(prediction_log_of("churn"))
        )
        assert (content_hash(encoded(blue)).encode() in log, as_text(blue)[:99].encode() in log) == (
            True,
            False,
        )


@pytest.mark.slow
@azure_in_soak
def test_a_retrain_pays_only_for_new_pictures_and_names_a_changed_camera(anywhere, cli, image_model):
    photos = write_classes(anywhere.folder / "photos", range(80))
    (photos / "blue/0001.png").rename(photos / "red/0001.png")
    for number in range(200, 208):
        picture("blue", number).save(photos / f"red/{number}.png")
    model = shutil.copytree(image_model, anywhere.folder / "tiny")
    anywhere.write_spec(data=DATA, train={"inputs": {"model_name": "tiny"}}, deploy={"batch": True})
    first = anywhere.run()
    assert re.search(r"data:image/jpeg;base64,.*Labelled.*(red|blue)/\d+\.png", first.report.read_text())
    assert anywhere.run().outcome == "unchanged"
    before = stored(anywhere)

    tags = Image.Exif()
    tags[272] = "Lens 9"
    write_classes(photos, range(100, 130), lambda each: ImageEnhance.Brightness(each).enhance(0.6), exif=tags)
    shutil.copy(photos / "red/0000.png", photos / "red/copy.png")
    second = anywhere.run()

    added = {name: each for name, each in stored(anywhere).items() if before.get(name) != each}
    assert len([name for name in added if not name.startswith(".")]) == 30
    # The check job has computed them, for the training and both scoring jobs.
    assert len([name for name in added if name.startswith(".features")]) == 1
    assert "'image' is from another camera ('Lens 9')" in " ".join(second.data.warnings)
    new = write_classes(anywhere.folder / "new", range(300, 306))
    answers = predicted(anywhere, cli, new, "--batch")
    assert list(answers.prediction) == labels_of(answers) == ["blue"] * 3 + ["red"] * 3
    shutil.rmtree(model)
    words = [anywhere.workspace.models.fetch(anywhere.versions()[0]), *sorted(new.glob("*/*"))]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    found = subprocess.check_output([sys.executable, "-c", PLAIN, *words], cwd=new, env=offline, text=True)
    assert found.split() == labels_of(answers)


@pytest.mark.slow
def test_pictures_in_a_datastore_stay_in_azure_and_keep_their_own_split(cloud, azure, cli, image_model):
    photos = cloud.folder / "photos"
    for split, seeds in {"train": range(40), "test": range(40, 52)}.items():
        write_classes(photos / split, seeds)
    azure.storage.put_folder(azure.container("lake"), "photos", photos)
    azure.storage.put_folder(azure.container("lake"), "new", photos / "test")
    data = DATA | {"path": "azureml://datastores/lake/paths/photos/"}
    cloud.write_spec(data=data, train={"inputs": {"model_name": str(image_model)}}, deploy={"batch": True})

    result = cloud.run()

    assert (result.outcome, result.data.holdout_rows, len(pictures(cloud))) == ("promoted", 12, 52)
    assert (cloud.run().outcome, len(cloud.jobs("prepare"))) == ("unchanged", 1)
    answers = predicted(cloud, cli, "azureml://datastores/lake/paths/new/", "--batch")
    assert list(answers.prediction) == labels_of(answers)
    assert not [each for _, each, _ in azure.requests if each.path.endswith(".png")]


@pytest.mark.slow
def test_a_script_gets_its_pictures_as_files_and_its_model_gets_base64(anywhere, cli):
    photos = write_classes(anywhere.folder / "photos", range(60))
    (anywhere.folder / "src").mkdir()
    (anywhere.folder / "src/train.py").write_text(SCRIPT)
    command = "python train.py ${{inputs.data}} ${{inputs.images}} ${{outputs.model}}"
    anywhere.write_spec(data=DATA, train={"code": "src", "command": command})

    result = anywhere.run()

    assert (result.outcome, result.challenger) == ("promoted", 1)
    log, rows = anywhere.workspace.jobs.logs(result.source)[0], result.data.train_rows
    assert f"given {rows} rows and {rows if anywhere.kind == 'local' else 60} files" in log
    answers = predicted(anywhere, cli, photos)
    assert list(answers.prediction) == labels_of(answers)
    with pytest.raises(UsageError, match=r"give a script the folder \$\{\{inputs.images"):
        anywhere.run("train.command=python train.py ${{inputs.data}}")


@pytest.mark.slow
def test_a_quantity_is_fine_tuned_in_two_processes_from_a_picture_beside_other_columns(
    project, cli, image_model
):
    photos = write_classes(project.folder / "photos", range(100))
    rows = pd.DataFrame({"photo": [f"photos/{e.parent.name}/{e.name}" for e in sorted(photos.glob("*/*"))]})
    rows = rows.assign(age=rows.index % 7, price=lambda rows: 10 * rows.photo.str.contains("red") + rows.age)
    project.write_data(rows)
    inputs = {"model_name": str(image_model), "epochs": 2}
    train = {"inputs": inputs, "distribution": {"type": "pytorch", "process_count_per_instance": 2}}
    project.write_spec(data={"path": "data.csv", "target": "price"}, train=train, promote={"metric": "rmse"})

    result = project.run()

    assert "in 2 processes" in project.workspace.jobs.logs(result.source)[0]
    answers = predicted(project, cli, project.data_file, "--explain")
    assert (list(answers.photo), set(answers.reason_1) <= {"age", ""}) == (list(rows.photo), True)
    assert (answers.prediction - rows.price).abs().mean() < 1
    (project.home / "images/churn" / f"{'0' * 24}.png").touch()
    assert (cli("gc", "--spec", project.spec_file)[0], len(pictures(project))) == (0, 100)


@pytest.mark.slow
def test_a_text_model_is_swept_over_and_a_model_for_pictures_is_refused(project, cli, image_model):
    write_text_model(project.folder / "tiny")
    project.write_data(rows := pd.DataFrame(questions(200)))
    space = {"learning_rate": {"type": "choice", "values": [0.001, 0.003]}}
    project.write_spec(
        data={"path": "data.csv", "target": "topic"},
        train={"inputs": {"model_name": "tiny", "epochs": 2}},
        sweep={"sampling_algorithm": "grid", "search_space": space},
    )
    with pytest.raises(UsageError, match="takes pictures, but the data has no pictures"):
        project.run(f"train.inputs.model_name={json.dumps(str(image_model))}")

    result = project.run()

    assert (result.outcome, [each.status for each in result.trials]) == ("promoted", ["completed"] * 2)
    assert (predicted(project, cli, project.data_file).prediction == rows.topic).mean() > 0.95
