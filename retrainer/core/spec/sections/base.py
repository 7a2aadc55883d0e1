"""What every section of the spec shares: strict keys, and paths relative to the file."""

import math
import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError

from retrainer.core.spec.references import asset_reference, datastore_path

Scalar = bool | int | float | str | None
_DATABASE = re.compile(
    r"(?is)(jdbc:|postgres|mysql|mariadb|mssql|oracle|sqlite|duckdb|snowflake|databricks|bigquery|redshift|trino)"
    r"[\w+:]*://|env:\w+$|\s*(select|with)\s.*\sfrom\s"
)


def problem(message: str, *at: str) -> PydanticCustomError:
    """A validation error. `at` leads from the section that raises it to the key at fault."""
    return PydanticCustomError("spec", "{message}", {"message": message, "at": at})


def nearest(word: str, known: Iterable[str]) -> str:
    names = list(known)
    if close := get_close_matches(word, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Valid here: {', '.join(names)}."


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    # Keys that are valid elsewhere, and that would be wrong to ignore. Each maps to the remedy.
    unsupported: ClassVar[dict[str, str]] = {}
    # Keys whose section may also be written as true, for its defaults, or false.
    switches: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key, value in given.items():
            if key in cls.unsupported and value is not None:
                raise problem(f"this is not supported. {cls.unsupported[key]}", key)
            if key not in cls.model_fields and key not in cls.unsupported and key != "$schema":
                raise problem(f"unknown key. {nearest(str(key), cls.model_fields)}", str(key))
            if key in cls.switches and value is None:
                # It would quietly switch the thing off.
                raise problem("write true, false, or its keys.", key)
        given = given | {
            key: {} if given[key] else None for key in cls.switches if isinstance(given.get(key), bool)
        }
        # Any other key with nothing after it means the same as no key.
        return {key: value for key, value in given.items() if value is not None and key != "$schema"}


def _local_path(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str | Path):
        return value
    if "://" in str(value) or str(value).startswith("azureml:"):
        raise problem("this must be a path on this machine. Download it first.")
    if not str(value) or "\0" in str(value):
        raise problem("this is not a path.")
    return Path(os.path.abspath(Path((info.context or {}).get("folder", ""), os.path.expanduser(value))))


def _data_path(value: Any, info: ValidationInfo) -> Path | str:
    if isinstance(value, str) and value.startswith("azureml:"):
        if not (asset_reference(value) or datastore_path(value)):
            raise problem(
                "write azureml:NAME@latest, azureml:NAME:VERSION or azureml://datastores/NAME/paths/PATH."
            )
        return value
    if isinstance(value, str) and _DATABASE.match(value):
        raise problem("this names a database or a query. Give it in data.sql, as url and query.")
    path = _local_path(value, info)
    if not isinstance(path, Path):
        raise problem("expected a path.")
    return path


def _scalar(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        raise problem("expected a finite number.")
    if not isinstance(value, Scalar) or "\0" in str(value):
        raise problem("expected a number, text, true, false or null.")
    return value


def _input_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise problem("a name may hold only letters, digits and _, and may not start with a digit.")
    return name


def _text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


LocalPath = Annotated[Path, BeforeValidator(_local_path)]
# A Path is on this machine, and text is in Azure.
DataPath = Annotated[Path | str, PlainValidator(_data_path)]
InputValue = Annotated[Scalar, BeforeValidator(_scalar)]
InputName = Annotated[str, AfterValidator(_input_name)]
Text = Annotated[str, BeforeValidator(_text), BeforeValidator(_scalar)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_list)]
Count = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0)]
