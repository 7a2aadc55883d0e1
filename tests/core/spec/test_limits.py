import pytest

from retrainer.core.errors import UsageError
from retrainer.core.lifecycle.spec_names import claim_name, name_clash
from retrainer.core.spec import load_spec
from retrainer.core.spec.documents import parse
from retrainer.core.workspace.state_folder import claim_home
from tests.capped import capped


def doubling(first, level):
    return f"a0: &a0 {first}\n" + "".join(f"a{n}: &a{n} {level(f'*a{n - 1}')}\n" for n in range(1, 40))


OUTSIZED = {
    doubling("{k: x}", lambda alias: f"{{<<: [{alias}, {alias}]}}"): "keys and values",
    doubling("[x]", lambda alias: f"[{alias}, {alias}]"): "keys and values",
    doubling("x" * 90_000, lambda alias: f"[{alias}, {alias}]"): "characters, with its aliases",
    doubling("x", lambda alias: f"[[{alias}]]"): "levels of nesting",
    "a: " + "[" * 90_000: "levels of nesting",
    "a: 1" + ":1" * 400_000: "characters in one value",
    "a: &a [*a]": "inside its own anchor",
    "#" * 1_000_001: "limit of 1 MB",
}


def test_outsized_specs_and_job_files_are_refused_quickly(tmp_path):
    for number, text in enumerate(OUTSIZED):
        (tmp_path / f"{number}.yaml").write_text(text)
    said = capped(
        "import retrainer.core.spec.loading as spec, retrainer.core.spec.job_files.loading as job",
        """
        from pathlib import Path
        for file in sorted(Path().glob("*.yaml")):
            for load in (spec.load_spec, job.load_job_file):
                try:
                    load(file)
                except spec.UsageError as error:
                    print(error.cause)
        assert spec.load_workspace_settings(Path("0.yaml"))[0] == "local"
        """,
        megabytes=100,
        seconds=15,
        folder=tmp_path,
    )
    causes = [cause for cause in OUTSIZED.values() for _ in range(2)]
    assert [cause for cause, line in zip(causes, said, strict=True) if cause not in line] == []


def test_what_is_within_the_limits_is_read(project):
    assert parse("a: &a {k: 1}\nb: {<<: *a, j: 2}\n", "t") == {"a": {"k": 1}, "b": {"k": 1, "j": 2}}
    assert parse("[" * 50 + "]" * 50, "t")
    for change in ("tags=" + "[" * 60 + "]" * 60, "a." * 2000 + "a=1"):
        with pytest.raises(UsageError, match="levels of nesting"):
            project.spec(change)


def test_a_second_spec_with_a_name_that_is_taken_is_told_so(project, cli):
    claim_home(project.home)
    claim_name(first := project.spec())
    (other := project.folder / "other.yaml").write_text(project.spec_file.read_text())
    claim_name(second := load_spec(other))
    assert f"already taken by {project.spec_file}" in cli("plan", "--spec", other)[2]
    assert name_clash(first) is name_clash(load_spec(other, ["name=other"])) is None
    assert not name_clash(load_spec(other, workspace="azure"))

    project.spec_file.unlink()
    claim_name(second)
    project.write_spec()
    assert (name_clash(second), "other.yaml" in name_clash(first)) == (None, True)
