"""The spec's `data.sql`: a database, and the query whose rows are the data."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationInfo, field_validator, model_validator

from retrainer.core.spec.sections.base import LocalPath, Seconds, Section, problem

_VARIABLE, _BLOCK = r"env:[A-Za-z_]\w*", r"block:[a-z0-9-]+"
# A password before the host, or among the options, which for ODBC may be escaped.
_PASSWORD = re.compile(r"(?i)://[^/@]*:.*@|(password|passwd|pwd|token|secret|key)\w*(=|%3d)")
_EXAMPLE = '{url: "env:WAREHOUSE_URL", query: "select * from bookings"}'


class Sql(Section):
    url: str
    password: str | None = None
    query: str | None = None
    query_file: LocalPath | None = None
    watch_query: str | None = None
    timeout: Seconds | None = None

    @property
    def variables(self) -> list[str]:
        """The environment variables that may hold its secrets. The drivers read the last two themselves."""
        named = [each[4:] for each in (self.url, self.password) if each and str(each).startswith("env:")]
        return [*named, "PGPASSWORD", "MYSQL_PWD"]

    @property
    def needs_block(self) -> bool:
        return any(each and each.startswith("block:") for each in (self.url, self.password))

    @model_validator(mode="before")
    @classmethod
    def _is_a_section(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise problem(f"write both url and query, as in {_EXAMPLE}.")
        return given

    @field_validator("url")
    @classmethod
    def _holds_no_secret(cls, given: str, info: ValidationInfo) -> str:
        if re.fullmatch(f"{_VARIABLE}|{_BLOCK}", given):
            return given
        if not re.match(r"[A-Za-z][\w+]*://", given):
            if Path((info.context or {}).get("folder", ""), given[:200]).is_file():
                raise problem(
                    f"this is a file. Write sqlite:///{given} for a database, or put a table in data.path."
                )
            raise problem("write a URL such as postgresql://USER@HOST/DATABASE, or env:NAME, or block:NAME.")
        if _PASSWORD.search(given):
            raise problem(
                "a spec holds no secret. Put the URL in a variable and write env:NAME, or use password."
            )
        return given

    @field_validator("password")
    @classmethod
    def _is_a_reference(cls, given: str) -> str:
        if not re.fullmatch(f"{_VARIABLE}|{_BLOCK}", given):
            raise problem("a spec holds no secret. Write env:NAME, or block:NAME for a Prefect Secret block.")
        return given

    @model_validator(mode="after")
    def _one_query(self) -> Self:
        if bool((self.query or "").strip()) == (self.query_file is not None):
            raise problem("give either query or query_file.")
        if self.query and len(words := self.query.split()) == 1:
            if words[0].endswith(".sql"):
                raise problem("this is a file. Name it in query_file.", "query")
            raise problem("write a whole query, as in: select * from TABLE.", "query")
        return self
