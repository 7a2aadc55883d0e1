"""What differs between databases and their drivers."""

import os
import signal
import threading
import time
from ctypes.util import find_library
from importlib import import_module
from urllib.parse import quote

import pytest
from sqlalchemy import make_url
from sqlalchemy.exc import DBAPIError

from retrainer.core.data.sql import database
from retrainer.core.data.sql.database import check_only_reads
from retrainer.core.data.sql.failures import connection_failure, query_failure
from retrainer.core.errors import TransientError, UsageError
from tests import mariadb
from tests.core.data.test_sql import ask, fill, taken
from tests.postgres import execute
from tests.project import eventually, need

ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) as churn from n"


@pytest.fixture(scope="module")
def mariadb_server():
    need(mariadb.program(), "a MariaDB server's programs")
    with mariadb.server() as found:
        yield found


@pytest.fixture
def pyodbc():
    need(find_library("odbc"), "unixODBC")
    return import_module("pyodbc")


@pytest.fixture
def shop(mariadb_server):
    url, run = mariadb_server
    run("create or replace table shop.t (flag bit(1), mask bit(12), churn int)")
    run("insert into shop.t values (1, 300, 0), (0, null, 1)")
    return url, run


@pytest.mark.integration
@pytest.mark.xdist_group("mariadb")
class TestMariaDb:
    @pytest.mark.parametrize(
        "query",
        [
            "drop table t",
            "truncate t",
            "delete from t returning *",
            "rename table t to u",
            "select 1; drop table t",
        ],
    )
    def test_a_query_cannot_write(self, project, shop, query):
        with pytest.raises(UsageError, match="The database refused the query"):
            taken(ask(project, query, shop[0]))
        assert shop[1]("select count(*) from shop.t") == ((2,),)

    def test_bits_are_numbers(self, project, shop):
        table = taken(ask(project, url=shop[0]))[1]
        assert table.to_pydict() == {"flag": [1, 0], "mask": [300, None], "churn": [0, 1]}

    def test_a_query_past_its_time_is_stopped_in_the_server(self, project, shop):
        with pytest.raises(UsageError, match="within 1 s"):
            taken(ask(project, "select sleep(600) as churn", shop[0], timeout=1))
        eventually(lambda: "sleep(600)" not in str(shop[1]("show processlist")), 30)


def test_postgresql_stops_a_query_past_its_time(project, warehouse):
    with pytest.raises(UsageError, match=r"(?s)within 1 s.*data.sql.timeout"):
        taken(ask(project, "select pg_sleep(600)", "env:WAREHOUSE_URL", timeout=1))
    eventually(
        lambda: not execute(warehouse, "select 1 from pg_stat_activity where wait_event = 'PgSleep'"), 30
    )


def test_the_training_timeout_and_ctrl_c_end_an_endless_query_and_its_thread(project):
    fill(project, [])
    threads = set(threading.enumerate())
    ask(project, ENDLESS)
    with pytest.raises(UsageError, match="within 1 s"):
        taken(project.spec("train.limits.timeout=1"))

    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    began = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        taken(project.spec("data.sql.timeout=300"))
    assert time.monotonic() - began < 100
    eventually(lambda: set(threading.enumerate()) <= threads, 30)


def test_batches_are_sized_in_bytes(project):
    fill(project, [(n, "x" * (20_000 if n > 40 else 9), 0) for n in range(1000)])
    spec = ask(project)
    batches = database.Database(spec.data.sql, project.folder, str).batches("select * from t", "it", 60)
    sizes = [len(rows) for _, rows in batches]
    assert (sum(sizes), max(sizes) <= 250) == (1000, True)


@pytest.mark.parametrize(
    "statement",
    [
        "drop table t",
        "select * into copy from t",
        "select 1 delete from t",
        "with old as (select 1 as a) update t set a = 1",
        "select 1; select 2",
        "exec wipe",
        r"select 'C:\' as a drop table t select 'x'",
        "select 1 into#t",
        "wipe",
        "/* select */ truncate table t",
    ],
)
def test_a_database_that_cannot_be_read_only_is_sent_only_a_query(statement):
    with pytest.raises(UsageError, match="was not sent"):
        check_only_reads("mssql", statement, "it")


@pytest.mark.parametrize(
    "query",
    [
        "-- drop the old ones\nselect top 9 [update], replace(a, ';', 'delete') from t order by 1",
        ';with recent as (select * from t) select created_at, "into" from recent',
        r"select c.call, truncate(a, 2), replace(p, '\', ';') from t c where op <> 'delete';" "\n-- all",
        "(select a from t) union all (select a from u)",
    ],
)
def test_queries_pass_whatever_their_comments_texts_and_names(query):
    assert check_only_reads("mssql", query, "it") is None


@pytest.mark.parametrize(
    ("kind", "state", "text", "expected"),
    [
        (
            "Error",
            "HY000",
            "Database 'shop' is not currently available. (40613) (SQLDriverConnect)",
            TransientError,
        ),
        ("Error", "HY000", "The service has encountered an error. (40197)", TransientError),
        ("ProgrammingError", "42000", "The service is currently busy. (40501)", TransientError),
        ("Error", "40001", "Transaction was deadlocked (1205)", TransientError),
        ("InterfaceError", "IM002", "Data source name not found and no default driver specified", UsageError),
        ("InterfaceError", "28000", "Login failed for user 'me'. (18456)", UsageError),
        ("ProgrammingError", "42S02", "Invalid object name 't40613'. (208)", UsageError),
    ],
)
def test_pyodbc_s_errors_are_told_apart_by_their_codes(pyodbc, kind, state, text, expected):
    error = DBAPIError.instance(None, None, getattr(pyodbc, kind)(state, text), pyodbc.Error)
    url = make_url("mssql://")
    assert [type(connection_failure(error, url)), type(query_failure(error, url, "it"))] == [expected] * 2


def test_a_missing_odbc_driver_is_named_and_not_retried(project, pyodbc, monkeypatch):
    options = quote("Driver={No Such Driver 18};Server=127.0.0.1;PWD={s3;cr3t}")
    monkeypatch.setenv("WAREHOUSE_URL", url := f"mssql:///?odbc_connect={options}")
    with pytest.raises(UsageError, match="No Such Driver 18"):
        taken(ask(project, url="env:WAREHOUSE_URL"))
    assert "cr3t" not in str(connection_failure(ValueError("bad s3;cr3t"), make_url(url)))
