"""Prints what a program can rely on in whichever retrainer is on the path, as short statements by topic.

Its argument is a release's folder, whose docs say what is public. A later release must make each statement
too. Under `demands` is what a caller must give, with what it belongs to, and that may not grow.
"""

import ast
import inspect
import json
import pkgutil
import re
import sys
import tomllib
import typing
from collections import defaultdict
from pathlib import Path

import typer
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

statements, demands = defaultdict(set), set()


def documented_names(source):
    """What the docs import or name in full, what the flows and tasks export, and the command's entry."""
    docs = "\n".join(page.read_text("utf-8") for page in source.rglob("*.md"))
    names = set(re.findall(r"`(retrainer(?:\.\w+)+)(?=\(|(?<=Error)`)", docs))
    for module, imported in re.findall(r"(?m)^from (retrainer[\w.]*) import ([\w, ]+)", docs):
        names |= {f"{module}.{name.strip()}" for name in imported.split(",")}
    for package in ("retrainer", "retrainer.flows", "retrainer.tasks"):
        for node in ast.parse((source / package.replace(".", "/") / "__init__.py").read_text("utf-8")).body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
                names |= {f"{package}.{name}" for name in ast.literal_eval(node.value)}
    scripts = tomllib.loads((source / "pyproject.toml").read_text("utf-8"))["project"]["scripts"]
    return sorted(names | set(scripts.values()))


def spelled(value):
    return "a function" if callable(value) else json.dumps(to_jsonable_python(value), sort_keys=True)


def parts_of(annotation):
    """A type, and all that it is made of."""
    yield annotation
    for argument in typing.get_args(annotation):
        yield from parts_of(argument)


def models_in(annotation):
    found = (each for each in parts_of(annotation) if type(each) is type(BaseModel))
    return list(dict.fromkeys(found))


def choices_in(annotation):
    literals = (each for each in parts_of(annotation) if typing.get_origin(each) is typing.Literal)
    return [choice for each in literals for choice in typing.get_args(each)]


def describe_call(name, function):
    say = statements["signatures"].add
    say(name)
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind is not each.POSITIONAL_ONLY:
            say(f"{name} takes {each.name}=")
        if each.kind is not each.KEYWORD_ONLY:
            say(f"{name} takes {each.name} at position {position}")
        if each.default is not each.empty:
            say(f"{name}: {each.name} defaults to {spelled(each.default)}")
        elif each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            demands.add((name, each.name))


def describe_result(path, annotation, within=()):
    for model in models_in(annotation):
        if model in within:
            continue
        properties = [name for name in dir(model) if isinstance(getattr(model, name, None), property)]
        for name in {*model.model_fields, *properties} - set(dir(BaseModel)):
            statements["results"].add(f"{path}.{name}")
        for name, field in model.model_fields.items():
            describe_result(f"{path}.{name}", field.annotation, (*within, model))


def describe_keys(path, annotation, within=()):
    say, models = statements["spec"].add, models_in(annotation)
    for model in (each for each in models if each not in within):
        # Sections that may stand in the same place are told apart by their type.
        kind = model.model_fields.get("type") if len(models) > 1 else None
        section = f"{path}[{choices_in(kind.annotation)[0]}]" if kind else path
        say(section)
        for name, field in model.model_fields.items():
            say(key := f"{section}.{field.alias or name}")
            for choice in choices_in(field.annotation):
                say(f"{key} may be {choice}")
            if field.is_required():
                demands.add((section, name))
            elif not isinstance(default := field.get_default(call_default_factory=True), BaseModel):
                say(f"{key} defaults to {spelled(default)}")
            describe_keys(key, field.annotation, (*within, model))


def describe_command(path, command):
    say = statements["commands"].add
    say(path)
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        is_argument = each in arguments
        names = [f"argument {arguments.index(each)}"] if is_argument else [*each.opts, *each.secondary_opts]
        for name in names:
            say(f"{path} {name} is {'a switch' if getattr(each, 'is_flag', False) else 'a value'}")
            if each.multiple:
                say(f"{path} {name} may be repeated")
            if not each.required:
                say(f"{path} {name} defaults to {spelled(each.default)}")
        if each.required:
            demands.add((path, names[0]))
    for name, each in getattr(command, "commands", {}).items():
        describe_command(f"{path} {name}", each)


def describe(name, thing):
    statements["imports"].add(name)
    if isinstance(thing, type) and issubclass(thing, BaseModel):
        describe_keys(name, thing)
    elif isinstance(thing, type):
        describe_call(name, thing)
        for attribute in {*dir(error := thing("")), *vars(error)} - set(dir(Exception)):
            if not attribute.startswith("_"):
                statements["results"].add(f"{name}().{attribute}")
    elif callable(thing):
        # A flow's or a task's name is what automations and dashboards know it by.
        if function := getattr(thing, "fn", None):
            statements["signatures"].add(f"{name} is a {type(thing).__name__} called {thing.name}")
        describe_call(name, function := function or thing)
        returned = typing.get_type_hints(function).get("return")
        if name.endswith(".load_spec"):
            describe_keys("spec", returned)
        else:
            describe_result(f"{name}()", returned)


if __name__ == "__main__":
    for name in documented_names(Path(sys.argv[1])):
        try:
            thing = pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            continue
        describe(name, thing)
    describe_command("retrainer", typer.main.get_command(pkgutil.resolve_name("retrainer.cli.main:app")))
    topics = {topic: sorted(each) for topic, each in statements.items()}
    print(json.dumps(topics | {"demands": sorted(demands)}))
