"""Who can read the state folder, and where secrets may go."""

import os

import pytest

from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.credentials import refuse_credentials
from retrainer.core.errors import UsageError
from retrainer.core.spec.form import spec_from_form
from retrainer.core.workspace.service_secret import (
    AUTH_VARIABLE,
    ServiceSecret,
    log_in_to_service,
    service_lock,
)
from retrainer.core.workspace.state_folder import claim_home, open_home, service_folder


def mode_of(path):
    return path.stat().st_mode & 0o7777


@pytest.mark.parametrize(
    ("before", "after"), [(0o755, 0o700), (0o775, 0o770), (0o2755, 0o2750), (0o750, 0o750), (0o700, 0o700)]
)
def test_a_state_folder_is_closed_when_opened_but_a_teams_access_stays(project, before, after):
    claim_home(project.home)
    assert mode_of(project.home) & 0o007 == 0
    project.home.chmod(before)
    assert project.versions() == []
    assert mode_of(project.home) == after


def test_a_group_that_the_folder_was_given_to_keeps_its_access(tmp_path):
    others = set(os.getgroups()) - {os.getegid()} or ({os.getegid() + 1} if os.geteuid() == 0 else set())
    if not others:
        pytest.skip("needs a second group")
    claim_home(tmp_path)
    os.chown(tmp_path, -1, others.pop())
    tmp_path.chmod(0o755)
    open_home(tmp_path)
    assert mode_of(tmp_path) == 0o750


def test_a_folder_that_all_users_share_is_refused_and_left_as_it_is(tmp_path):
    tmp_path.chmod(0o1777)
    with pytest.raises(UsageError, match="All users share"):
        claim_home(tmp_path)
    assert (mode_of(tmp_path), list(tmp_path.iterdir())) == (0o1777, [])


def test_a_private_file_that_is_replaced_stays_private(tmp_path):
    (file := tmp_path / "scores.csv").touch(0o600)
    write_atomically(file, "new")
    assert mode_of(file) == 0o600


def test_the_secret_goes_only_to_the_server_that_is_running_with_it(tmp_path, monkeypatch):
    service_folder(tmp_path).mkdir()
    ServiceSecret(made="retrainer:abc", api="http://127.0.0.1:4200/api").save(tmp_path, "m")

    def sent_to(url):
        monkeypatch.setenv("PREFECT_API_URL", url)
        monkeypatch.setenv(AUTH_VARIABLE, "")
        log_in_to_service(tmp_path)
        return os.environ[AUTH_VARIABLE]

    assert sent_to("http://127.0.0.1:4200/api") == ""
    with service_lock(tmp_path, "m"):
        assert sent_to("http://localhost:4200/api/") == "retrainer:abc"
        assert sent_to("http://127.0.0.1:4300/api") == ""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.yaml", "warehouse: {user: analyst, password: hunter2-x}"),
        ("settings.ini", "[db]\nDB_PASSWORD = hunter2"),
        ("config.json", '{"client_secret": "Zx81~q"}'),
        ("settings.py", 'API_KEY: str = "sk-12345"'),
        ("db.py", 'URL = "postgresql://me:hunter2@db/shop"'),
        ("db.py", 'connect("Driver={x};Server=db;PWD=hunter2")'),
        ("config.yaml", "token: ghp_hunter2"),
        ("config.yaml", "db: {pass: hunter2}"),
        ("config.yaml", "password: 83749201"),
        ("config.json", '{"password": "correct horse"}'),
        ("db.py", 'DSN = "host=db user=a password=hunter2"'),
        ("id.pem", "-----BEGIN RSA PRIVATE KEY-----"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_with_a_credential_is_named_and_not_quoted(tmp_path, name, text, encoding):
    (tmp_path / name).write_text(text, encoding)
    with pytest.raises(UsageError, match=f"needs {name}") as caught:
        refuse_credentials({name: tmp_path / name})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("settings.py", 'PASSWORD = os.environ["DB_PASSWORD"]\nconnect(password=PASSWORD, api_key=None)'),
        ("db.py", 'URL = f"postgresql://me:{password}@db/shop"\nsep_token = "[SEP]"'),
        ("config.yaml", "password: ${DB_PASSWORD}\napi_key: null\nsecret:\n  name: vault"),
        ("vocab.json", '{"password": 20786, "secret": 3595}'),
        ("types.json", '{"has_password": "bool", "forgot_password": "login", "token": "hello"}'),
        ("db.py", '"""postgresql://user:password@host/db"""\nCOLUMN_PASSWORD = "password"\nbypass = "slow"'),
        ("db.py", 'KEY_VAULT_SECRET = "db-login"\nPRIVATE_KEY = "/run/keys/a.pem"'),
        ("words.py", 'TOPICS = {"password": "account"}  # not a secret'),
        ("rates.csv", "topic,rate\npassword reset,0.2"),
    ],
)
def test_a_file_that_only_speaks_of_one_passes(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert refuse_credentials({name: tmp_path / name}) is None


@pytest.mark.parametrize(
    "change",
    [
        "train.environment_variables.DB_PASSWORD=hunter2",
        "train.inputs.source=postgresql://me:hunter2@db/shop",
        "deploy.online.environment_variables.OPENAI_API_KEY=hunter2",
        "train.environment_variables.GITHUB_TOKEN=hunter2",
        "train.environment_variables.MYSQL_PWD=83749201",
        "train.command=python train.py ${{inputs.data}} --db-password hunter2",
        "train.command=DB_PASSWORD=hunter2 python train.py ${{inputs.data}}",
        "tags.client_secret=hunter2",
    ],
)
def test_a_spec_with_a_secret_is_refused(project, change):
    with pytest.raises(UsageError, match="holds no secret") as caught:
        project.spec(change)
    assert "hunter2" not in str(caught.value)
    assert project.spec(change.partition("=")[0] + "=keyvault:https://vault/secrets/db")


def test_a_spec_may_say_where_a_secret_is(project):
    command = "train.command=python train.py ${{inputs.data}} --password $DB_PASSWORD --token --fast"
    inputs = "train.inputs={keyvault_secret: db-login, private_key: /run/a.pem, pad_token: none}"
    assert len(project.spec(command, inputs).train.inputs) == 3


def test_the_form_names_no_hidden_or_private_file(project):
    project.spec_file.chmod(0o644)
    (project.folder / "private.csv").touch(0o600)
    (project.folder / ".netrc").touch(0o644)
    (project.folder / "link.csv").symlink_to(".netrc")
    for name in ("private.csv", ".netrc", "link.csv"):
        for path, overrides in ((name, []), ("", [f"split.path={name}"])):
            with pytest.raises(UsageError, match="hidden or private"):
                spec_from_form(project.spec_file, None, path, False, overrides)
    project.data_file.chmod(0o600)
    assert spec_from_form(project.spec_file, None, "data.csv", False, []).data.path == project.data_file
