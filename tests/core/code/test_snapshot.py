from retrainer.core.code.snapshot import code_for, folder_code
from tests.records import request


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def test_only_the_code_is_hashed_and_stored(project):
    folder = project.folder
    project.write_spec(train={"code": ".", "command": "python train.py"})
    write(folder, "train.py", "lib/model.py")
    clean = code_for(project.spec())

    write(folder, ".venv/lib/big.py", ".env", "lib/.env.local", ".git/HEAD", "lib/__pycache__/model.pyc")
    write(
        folder, "myenv/pyvenv.cfg", "state/retrainer-state.json", "state/mlflow.json", "outputs/model/MLmodel"
    )
    (folder / "dangling").symlink_to("nowhere")
    (folder / "lib/loop").symlink_to(folder)
    stored = project.home / "code" / request(project).code
    assert code_for(project.spec()) == clean
    assert {path.relative_to(stored).as_posix() for path in stored.rglob("*.*")} == {
        "train.py",
        "lib/model.py",
    }


def test_amlignore_is_obeyed_else_gitignore(tmp_path):
    write(tmp_path, "a.py", "b.log", "notes/c.md", "lib/d.log", "lib/keep.log", "lib/e.txt")
    (tmp_path / ".gitignore").write_text("*.log\n")
    (tmp_path / "lib/.gitignore").write_text("!keep.log\n/e.txt\n")
    assert list(folder_code(tmp_path).files) == ["a.py", "lib/keep.log", "notes/c.md"]
    (tmp_path / ".amlignore").write_text("notes/\r\nlib\r\n")
    assert list(folder_code(tmp_path).files) == ["a.py", "b.log"]


def test_content_name_and_mode_each_change_the_version(tmp_path):
    write(tmp_path, "a.sh")
    versions = {folder_code(tmp_path).version}
    for change in (
        lambda p: p.write_text("new"),
        lambda p: p.chmod(0o755),
        lambda p: p.rename(p.with_name("b")),
    ):
        change(tmp_path / "a.sh")
        versions.add(folder_code(tmp_path).version)
    assert len(versions) == 4
