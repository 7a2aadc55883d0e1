"""Tells a database's passing errors from lasting ones, and keeps its password out of both."""

import re
from urllib.parse import quote

from sqlalchemy import URL
from sqlalchemy.exc import DataError

from retrainer.core.errors import RetrainerError, TransientError, UsageError

# Drivers give no code for a refused connection. Trying these again could only lock the account.
_REFUSED = re.compile(
    r"(?i)authenticat|password|denied|does not exist|unknown database|invalid|login failed|not a database"
    r"|insecure transport|can't open lib|data source name not found"
)
# Azure SQL's numbers for a database that is moving, resuming or throttled. ODBC has them only in the text.
_AZURE_SQL_BUSY = re.compile(r"\((4221|1092[89]|40197|40501|40613|4991[89]|49920)\)")
# MySQL's for a lock that was waited for too long, and for a deadlock.
_MYSQL_CONFLICTS = (1205, 1213)
_SECRET_OPTION = r"(?:password|passwd|pwd|token|secret|key)\w*"


def connection_failure(error: Exception, url: URL) -> RetrainerError:
    said, kinds = _said(error, url), {kind.__name__ for kind in type(error).__mro__}
    is_away = kinds & {"OperationalError", "InterfaceError"} and not _REFUSED.search(said)
    return (TransientError if is_away or _is_passing(error) else UsageError)(
        f"The database of data.sql.url cannot be reached: {said}",
        "Check the URL, the driver, the login and the server.",
    )


def query_failure(error: Exception, url: URL, key: str) -> RetrainerError:
    said = _said(error, url)
    if getattr(error, "connection_invalidated", False) or _is_passing(error):
        return TransientError(
            f"The database broke off {key}: {said}", "No row of it was kept. Run this again."
        )
    if isinstance(error, DataError):
        return UsageError(
            f"A value of {key} cannot be read: {said}", "Cast it, or leave it out, in the query."
        )
    return UsageError(f"The database refused {key}: {said}", "Correct the query. It may only read.")


def _is_passing(error: Exception) -> bool:
    cause = getattr(error, "orig", error)
    code = next(iter(cause.args), None)
    # SQLSTATE 40 is a conflict with another transaction, as when a replica catches up. pyodbc has it first.
    state = str(getattr(cause, "sqlstate", None) or code)
    conflict = (
        re.fullmatch(r"40\w{3}", state) or code in _MYSQL_CONFLICTS or "database is locked" in str(cause)
    )
    return bool(conflict or _AZURE_SQL_BUSY.search(str(cause)))


def _said(error: Exception, url: URL) -> str:
    """The driver's first line. The rest repeats the query."""
    text = (str(getattr(error, "orig", error)).strip().splitlines() or [type(error).__name__])[0]
    # odbc_connect holds options of its own.
    options = ";".join(f"{name}={each}" for name, values in url.normalized_query.items() for each in values)
    found = re.findall(rf"(?i){_SECRET_OPTION}\s*=\s*(?:\{{(.*?)\}}(?=;|$)|([^;]+))", options)
    for secret in filter(None, [url.password, quote(url.password or ""), *map("".join, found)]):
        text = text.replace(secret, "****")
    return f"{text[:400].rstrip('.')}."
