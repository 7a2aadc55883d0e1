"""Keeps a user's statement from changing their database."""

from sqlalchemy import Connection
from sqlparse import lexer, tokens

from retrainer.core.base.errors import UsageError

# MySQL commits before DDL, which would end a read-only transaction. So its whole session is read-only.
_SETTINGS = {"sqlite": "pragma query_only = on", "postgresql": "set transaction read only"} | dict.fromkeys(
    ("mysql", "mariadb"), "set session transaction read only"
)
# T-SQL needs no semicolon between statements, so every word counts.
_WRITES = """alter backup call checkpoint commit create dbcc delete deny drop exec execute grant insert into
    kill merge reconfigure restore revoke shutdown truncate update updatetext writetext"""


def check_only_reads(dialect: str, statement: str, key: str) -> None:
    """For a database that cannot be made read-only: refuses all but one query, which errors call `key`."""
    if dialect in _SETTINGS:
        return
    # The lexer takes a backslash for an escape, which in standard SQL it is not, and # for part of a name.
    plain = statement.replace("\\", " ").replace("#", " _")
    words = [
        text.split()[0].lower()
        for kind, text in lexer.tokenize(plain)  # type: ignore[no-untyped-call]
        if kind not in tokens.Comment and text.strip()
    ]
    words = " ".join(words).strip("; (").split()
    wrong = [word for word in words[:1] if word not in ("select", "with")]
    # After a dot it is a name, and truncate( is a function.
    uses = zip(["", *words], words, [*words[1:], ""], strict=False)
    bare = [word for before, word, after in uses if before != "." and (word, after) != ("truncate", "(")]
    if wrong := wrong or [word for word in bare if word in (";", *_WRITES.split())]:
        raise UsageError(
            f"{dialect} cannot be made read-only, and {key} has {wrong[0]!r}, so it was not sent.",
            "Write one SELECT. Quote a column that has such a name.",
        )


def make_read_only(connection: Connection) -> None:
    if setting := _SETTINGS.get(connection.dialect.name):
        connection.exec_driver_sql(setting)
