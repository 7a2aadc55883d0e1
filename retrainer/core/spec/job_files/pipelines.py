"""Takes a pipeline apart into steps, each a job file of its own. Nested pipelines are flattened."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple

from retrainer.core.errors import UsageError
from retrainer.core.spec.commands import PLACEHOLDER
from retrainer.core.spec.documents import azure_file
from retrainer.core.spec.job_files.components import (
    Fields,
    execution_of,
    port,
    ports,
    takes_a_value,
    value_for,
)
from retrainer.core.spec.job_files.loading import PIPELINE, Submission, environment_fields, submission_of
from retrainer.core.spec.job_files.schema import REMOTE, Command
from retrainer.core.spec.sections.base import nearest

MOST_STEPS, MOST_LEVELS = 500, 10
_NAME = re.compile(r"[A-Za-z_]\w{0,99}", re.ASCII)
_INSIDE = ("component", "trial", "jobs", "description", "comment")
_CONTROL_FLOW = ("if_else", "do_while", "parallel_for")
_BOUND_APART = ("inputs", "outputs", "component", "trial")


class Link(NamedTuple):
    """An output of an earlier step."""

    step: str
    output: str


class _Data(NamedTuple):
    fields: Fields
    # For --set, if the submitted file itself names this data.
    key: str | None

    @property
    def path(self) -> str:
        path = self.fields["path"]
        return str(path if REMOTE.match(path) else os.path.abspath(path))


@dataclass(frozen=True)
class Step:
    """One step.

    Attributes:
        file: The step as a job file. For one that only Azure runs, it has no `job`, and its document is the
            step as written.
        links: Its inputs that earlier steps fill.
        deterministic: An earlier job may stand in for it.
        key: What leads to it in the submitted file, if it is written there.
        keys: The same for each of its `data`.
        data: The path of each of its other data inputs.
        outputs: The type of each output.
        component: For a step that only Azure runs, the content of its component's file.
        code: For such a step, the folders of its code.
    """

    file: Submission
    links: dict[str, Link]
    deterministic: bool
    key: str | None
    keys: dict[str, str | None]
    data: dict[str, str]
    outputs: dict[str, str]
    component: Fields = field(default_factory=dict)
    code: tuple[Path, ...] = ()


@dataclass
class Pipeline:
    # Each comes after those that it reads from. One inside a nested pipeline is called outer.inner.
    steps: dict[str, Step] = field(default_factory=dict)
    outputs: dict[str, Link] = field(default_factory=dict)
    force_rerun: bool = False
    continue_on_step_failure: bool = True


@dataclass(frozen=True)
class _Place:
    """Where some fields are written: the folder that their paths start from, and their key for --set."""

    folder: Path
    key: str | None

    def at(self, *keys: str) -> "_Place":
        return replace(
            self, key=None if self.key is None else self.key + "".join(f"{each}." for each in keys)
        )


@dataclass
class _Scope:
    """One pipeline: what its steps may refer to."""

    prefix: str
    inputs: dict[str, Any]
    outputs: Fields
    # Steps that only Azure runs are kept, and not refused.
    in_cloud: bool
    # By `jobs.NAME.outputs.NAME`.
    links: dict[str, Link] = field(default_factory=dict)

    def lookup(self, reference: str) -> Any:
        known = {f"parent.inputs.{name}": each for name, each in self.inputs.items()}
        known |= {f"parent.{name}": each for name, each in self.links.items()}
        if reference not in known:
            raise UsageError(f"Nothing fills ${{{{{reference}}}}}.", nearest(reference, known))
        return known[reference]

    def filled(self, given: Any) -> Any:
        """With the pipeline's values in place of references to them."""
        if isinstance(given, dict):
            return {key: self.filled(each) for key, each in given.items()}
        if isinstance(given, list):
            return [*map(self.filled, given)]
        if not isinstance(given, str):
            return given
        if reference := _reference(given):
            return self._value(reference)
        return PLACEHOLDER.sub(
            lambda m: str(self._value(m[1])) if m[1].startswith("parent.") else m[0], given
        )

    def _value(self, reference: str) -> Any:
        if isinstance(found := self.lookup(reference), Link | _Data):
            raise UsageError(f"${{{{{reference}}}}} is data, which only an input of its own can take.")
        return found


def pipeline_of(file: Submission, *, can_override: bool = True, in_cloud: bool = False) -> Pipeline:
    """Raises UsageError, with the step's name, for a mistake or for a step that only Azure can run."""
    document, settings = file.document, ports(file.document, "settings")
    place = _Place(file.path.parent, "" if can_override else None)
    scope = _Scope("", {}, ports(document, "outputs"), in_cloud)
    scope.inputs = _inputs(document, scope, place)
    switches = {key: scope.filled(settings.get(key)) for key in ("force_rerun", "continue_on_step_failure")}
    if wrong := [key for key, each in switches.items() if not isinstance(each, bool | None)]:
        raise UsageError(f"settings.{wrong[0]} should be true or false.")
    pipeline = Pipeline(**{key: each for key, each in switches.items() if each is not None})
    pipeline.outputs = _add_steps(pipeline, file, document, scope, place)
    return pipeline


def _add_steps(
    pipeline: Pipeline, file: Submission, fields: Fields, scope: _Scope, place: _Place
) -> dict[str, Link]:
    """Returns the outputs of the pipeline that `fields` describe."""
    if not (nodes := ports(fields, "jobs")):
        raise UsageError("The pipeline has no steps.", "List them under jobs.")
    outputs = {}
    for name in _in_order(nodes):
        with naming(scope.prefix + name):
            node = nodes[name]
            if not (isinstance(node, dict) and _NAME.fullmatch(name)):
                raise UsageError("A step needs settings, and a name of letters, digits and _.")
            made = _add_node(pipeline, file, name, node, scope, place.at("jobs", name))
            scope.links |= {f"jobs.{name}.outputs.{output}": link for output, link in made.items()}
            for output, given in ports(node, "outputs").items():
                if output not in made:
                    raise UsageError(f"Its component has no output {output}.", nearest(output, made))
                if parents := _parents_output(given):
                    outputs[parents] = made[output]
    return outputs


def _in_order(nodes: Fields) -> list[str]:
    needs = {}
    for name, node in nodes.items():
        own = (
            {key: each for key, each in node.items() if key not in _INSIDE} if isinstance(node, dict) else {}
        )
        read = (re.match(r"parent\.jobs\.(\w+)\.", each) for each in PLACEHOLDER.findall(str(own)))
        needs[name] = [found[1] for found in read if found]
        if unknown := next((each for each in needs[name] if each not in nodes), None):
            raise UsageError(f"Step {name} reads from {unknown}, which is no step.", nearest(unknown, nodes))
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise UsageError(
            f"These steps wait for each other in a cycle: {' -> '.join(error.args[1])}."
        ) from None


def _add_node(
    pipeline: Pipeline, file: Submission, name: str, node: Fields, scope: _Scope, place: _Place
) -> dict[str, Link]:
    """Returns its outputs."""
    whole_name = scope.prefix + name
    if len(pipeline.steps) >= MOST_STEPS or whole_name.count(".") >= MOST_LEVELS:
        raise UsageError(f"A pipeline may have {MOST_STEPS} steps, nested {MOST_LEVELS} deep.")
    is_registered = scope.in_cloud and REMOTE.match(str(node.get("trial") or node.get("component")))
    component, home = ({}, place) if is_registered else _component(node, place)
    kind = str(node.get("type") or component.get("type") or "command").lower()
    if is_registered or kind not in ("command", "sweep", PIPELINE):
        if not scope.in_cloud:
            raise UsageError(f"A step of type {kind} runs only on Azure.", "Pass --workspace azure.")
        step = _as_azure_has_it(Submission(file.path, kind, node, None), component, scope, place, home)
        pipeline.steps[whole_name] = step
        return {output: Link(whole_name, output) for output in step.outputs}
    searched = ports(node, "search_space")
    inputs = _declared(_inputs(node, scope, place), component, searched, place, takes_any=kind == PIPELINE)
    if kind == PIPELINE:
        inner = _Scope(f"{whole_name}.", inputs, ports(component, "outputs"), scope.in_cloud)
        return _add_steps(pipeline, file, component, inner, home)
    own = {key: each for key, each in node.items() if key not in (*_BOUND_APART, "command", "comment")}
    own = _anchored(scope.filled(execution_of(own)), place.folder)
    runs = _anchored(execution_of(component), home.folder)
    command = _command(str(node.get("command") or runs.get("command") or ""), inputs, searched, scope)
    variables = ports(runs, "environment_variables") | ports(own, "environment_variables")
    document = runs | own | {"command": command, "environment_variables": variables}
    if kind == "sweep":
        document["trial"] = {key: document.pop(key) for key in Command.model_fields if key in document}
    outputs = _outputs(node, component, scope)
    document |= {"type": kind, "experiment_name": file.experiment, "outputs": outputs}
    document["inputs"] = {key: _as_written(each) for key, each in inputs.items()}
    data = {key: each for key, each in inputs.items() if isinstance(each, _Data)}
    pipeline.steps[whole_name] = Step(
        submission_of(document, file.path),
        {key: each for key, each in inputs.items() if isinstance(each, Link)},
        node.get("is_deterministic", component.get("is_deterministic")) is not False,
        place.key,
        {key: each.key for key, each in data.items()},
        {key: each.path for key, each in data.items()},
        _types_of(outputs),
    )
    return {output: Link(whole_name, output) for output in outputs}


def _as_azure_has_it(file: Submission, component: Fields, scope: _Scope, place: _Place, home: _Place) -> Step:
    """Its references to other steps become `${{links.N}}`, and those to the pipeline's data `${{data}}`."""
    node, links, data = file.document, dict[str, Link](), dict[str, str]()
    if file.type in _CONTROL_FLOW:
        raise UsageError(f"A spec cannot count the steps of {file.type}.", "Use `retrainer job submit`.")

    def rebound(given: Any) -> Any:
        found = scope.lookup(reference) if (reference := _reference(given)) else given
        if isinstance(found, Link):
            links[key := str(len(links))] = found
            return f"${{{{links.{key}}}}}"
        if isinstance(found, _Data):
            if str(found.fields.get("type")).lower() != "uri_file":
                raise UsageError(
                    "It can take the training part only as a uri_file.", "Give the data input that type."
                )
            data[str(len(data))] = found.path
            return "${{data}}"
        if isinstance(found, dict):
            return {key: rebound(each) for key, each in found.items()}
        return scope.filled(found)

    outputs = _outputs(node, component, scope)
    fields = {key: rebound(each) for key, each in node.items() if key not in (*_BOUND_APART, "code")}
    fields |= {"inputs": rebound(_inputs(node, scope, place)), "outputs": outputs}
    for key in node.keys() & {"component", "trial", "code"}:
        is_path = isinstance(given := node[key], str) and not REMOTE.match(given)
        fields[key] = str(place.folder / given.removeprefix("file:")) if is_path else given
    holders = [
        (each, at) for part, at in ((node, place), (component, home)) for each in (part, ports(part, "task"))
    ]
    folders = (at.folder / str(each["code"]) for each, at in holders if each.get("code"))
    step = Step(replace(file, document=fields), links, True, None, {}, data, _types_of(outputs))
    return replace(step, component=component, code=tuple(filter(os.path.exists, folders)))


def _types_of(outputs: Fields) -> dict[str, str]:
    return {name: str(each.get("type") or "uri_folder").lower() for name, each in outputs.items()}


def _component(node: Fields, place: _Place) -> tuple[Fields, _Place]:
    """Empty for a step that has its command inline."""
    key = "trial" if "trial" in node else "component"
    if isinstance(given := node.get(key) or {}, dict):
        return given, place.at(key)
    if REMOTE.match(str(given)):
        how = "Name its file." if place.key is None else f"Give its file: --set {place.key}{key}=PATH"
        raise UsageError(f"Its component is {given}, which only Azure has.", how)
    path = Path(os.path.abspath(place.folder / str(given).removeprefix("file:")))
    return azure_file(path)[0], _Place(path.parent, None)


def _inputs(fields: Fields, scope: _Scope, place: _Place) -> dict[str, Any]:
    """Each is a Link, data, a value, or None."""
    found = {}
    for name, given in ports(fields, "inputs").items():
        if reference := _reference(given):
            found[name] = scope.lookup(reference)
        elif takes_a_value(given):
            found[name] = value_for(name, given, given.get("value"))
        elif isinstance(given, dict) and isinstance(path := scope.filled(given.get("path")), str):
            where = (
                path
                if REMOTE.match(path)
                else str(place.folder / os.path.expanduser(path.removeprefix("file:")))
            )
            found[name] = _Data(port(given) | {"path": where}, place.at("inputs", name).key)
        else:
            found[name] = scope.filled(given.get("value") if isinstance(given, dict) else given)
    return found


def _declared(
    given: dict[str, Any], component: Fields, searched: Fields, place: _Place, *, takes_any: bool
) -> dict[str, Any]:
    """The inputs as the component takes them, with its defaults."""
    declared, found = ports(component, "inputs"), dict(given)
    if (
        declared
        and not takes_any
        and (unknown := next((name for name in given if name not in declared), None))
    ):
        raise UsageError(f"Its component has no input {unknown}.", nearest(unknown, declared))
    for name, each in declared.items():
        value, is_data = given.get(name), isinstance(given.get(name), Link | _Data)
        if value is not None and is_data == takes_a_value(each):
            raise UsageError(
                f"The input {name} takes {'a value' if is_data else 'data'}, and was given the other."
            )
        if isinstance(value, _Data) and not value.fields.get("type"):
            value = value._replace(fields=value.fields | {"type": port(each).get("type")})
        found[name] = value_for(name, each, value) if takes_a_value(each) else value
        if name in searched:
            del found[name]
        elif found[name] is None and not (isinstance(each, dict) and each.get("optional")):
            key = f"{place.key}inputs.{name}{'=VALUE' if takes_a_value(each) else '.path=PATH'}"
            raise UsageError(
                f"It lacks the input {name}.",
                "Give it one." if place.key is None else f"Give it: --set {key}",
            )
    return found


def _command(text: str, inputs: dict[str, Any], searched: Fields, scope: _Scope) -> str:
    """A reference to the pipeline becomes one more of the `inputs`, so that its value stays one word."""

    def renamed(found: re.Match[str]) -> str:
        if found[1].startswith("parent."):
            inputs[name := re.sub(r"\W", "_", found[1])] = scope.lookup(found[1])
            return f"${{{{inputs.{name}}}}}"
        is_drawn = (name := found[1].removeprefix("inputs.")) in searched
        return f"${{{{search_space.{name}}}}}" if is_drawn else found[0]

    return PLACEHOLDER.sub(renamed, text)


def _outputs(node: Fields, component: Fields, scope: _Scope) -> Fields:
    """A component says what type each is. Otherwise the step does, or the pipeline's output that it fills."""
    declared, given = ports(component, "outputs"), ports(node, "outputs")
    return {
        name: port(
            scope.outputs.get(parents) if (parents := _parents_output(given.get(name))) else given.get(name)
        )
        | port(declared.get(name))
        for name in declared or given
    }


def _as_written(given: Any) -> Any:
    if isinstance(given, Link):
        return {"path": f"step://{given.step}/{given.output}"}
    return given.fields if isinstance(given, _Data) else given


def _anchored(fields: Fields, folder: Path) -> Fields:
    """With whole paths, since a component's start from its own folder."""
    found = dict(fields)
    if isinstance(code := fields.get("code"), str) and not REMOTE.match(code):
        found["code"] = str(folder / os.path.expanduser(code.removeprefix("file:")))
    if "environment" in fields:
        found["environment"] = environment_fields(fields["environment"], folder)
    return found


def _reference(given: Any) -> str | None:
    """To the pipeline or to another step, if that is all that `given` says. The SDK writes one as a path."""
    text = given.get("path") if isinstance(given, Mapping) else given
    found = PLACEHOLDER.match(text.strip()) if isinstance(text, str) else None
    return found[1] if found and found[0] == found.string and found[1].startswith("parent.") else None


def _parents_output(given: Any) -> str | None:
    reference = _reference(given) or ""
    return reference.removeprefix("parent.outputs.") if reference.startswith("parent.outputs.") else None


@contextmanager
def naming(step: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        if error.cause.startswith("Step "):
            raise
        raise UsageError(f"Step {step}: {error.cause}", error.remedy) from None
