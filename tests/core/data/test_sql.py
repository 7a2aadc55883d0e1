import random
import re
import sqlite3
import threading
from contextlib import closing
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from retrainer.core.data.inspection import inspect_data
from retrainer.core.data.preparation import version_of
from retrainer.core.data.sql import database
from retrainer.core.data.sql.snapshot import EVERY_CELL, query_listing, with_snapshot
from retrainer.core.errors import TransientError, UsageError
from retrainer.core.lifecycle.preflight import check_files
from retrainer.core.spec.form import spec_from_form
from retrainer.programs.dataset.read_options import Reading
from tests.postgres import PASSWORD, execute
from tests.project import eventually


def ask(project, query="select * from t", url="sqlite:///shop.db", **keys):
    project.write_spec(data={"sql": {"url": url, "query": query, **keys}, "target": "churn"})
    return project.spec()


def taken(spec):
    with with_snapshot(spec, str) as snapshot:
        return version_of(snapshot.data.path), pq.read_table(snapshot.data.path)


def fill(project, rows):
    with closing(sqlite3.connect(project.folder / "shop.db")) as connection, connection:
        connection.execute("drop table if exists t")
        connection.execute("create table t (a, b, churn)")
        connection.executemany("insert into t values (?, ?, ?)", rows)


@pytest.mark.parametrize("seed", range(8))
def test_a_version_depends_on_the_rows_and_not_on_their_order(project, monkeypatch, seed):
    monkeypatch.setattr(database, "_CELLS_AT_ONCE", 1)
    source = random.Random(seed)
    pools = [[None, 1, 2**62], [None, 1, 2.5], [None, 1, "1", "", "x", b"\xff", 1.0], ["a"]]
    rows = [(source.choice(pools[seed % 4]), source.choice(pools[seed // 2]), n % 2) for n in range(350)]
    # Sorted, so that whole batches hold one type, or only nulls.
    fill(project, sorted(rows, key=repr))
    version, table = taken(spec := ask(project))

    fill(project, source.sample(rows, len(rows)))
    assert (taken(spec)[0], taken(spec)[1].schema) == (version, table.schema)
    others = [rows[1:], [*rows, rows[0], rows[0]], [("new", *rows[0][1:]), *rows[1:]]]
    assert len({version, *((fill(project, each), taken(spec)[0])[1] for each in others)}) == 4


def test_values_that_change_rows_make_another_version(project):
    pairs = [[(1, 2, 0), (3, 4, 1)], [(1, 4, 0), (3, 2, 1)], [("", "a", 0)], [(None, "a", 0)]]
    assert len({(fill(project, each), taken(ask(project))[0])[1] for each in pairs}) == 4


def test_postgresql_s_types_are_kept(project, warehouse):
    query = """
        select n::int2 as small, n * 1e19 as huge, (n / 8.0)::numeric(9, 3) * 10 as price, n > 1 as flag,
            date '2024-01-01' + n as day, timestamp '2024-01-01 08:00' as naive, '50%:x' as text,
            timestamptz '2024-01-01 08:00+02' as zoned, interval '90 s' as wait, array[n, 2] as list,
            '{"a": 1}'::jsonb as json, '\\xff'::bytea as raw, null as nothing
        from generate_series(1, 3) n; """
    spec = ask(project, query, "env:WAREHOUSE_URL")

    with with_snapshot(spec, str) as snapshot:
        table, found = pq.read_table(snapshot.data.path), inspect_data(snapshot.data.path, Reading())

    assert table.schema.field("zoned").type == pa.timestamp("us", "UTC")
    row = {name: str(value) for name, value in table.to_pylist()[0].items()}
    assert (row["huge"], row["zoned"], row["text"]) == ("1" + "0" * 19, "2024-01-01 06:00:00+00:00", "50%:x")
    types = "number number number boolean date date text date number text text text text"
    assert [each["type"] for each in found.columns] == types.split()
    assert found.columns[2]["min"] == 1.25
    assert not snapshot.data.path.exists()


@pytest.mark.parametrize(
    "query",
    [
        "delete from customers returning *",
        "with gone as (delete from customers returning *) select * from gone",
        "select wipe()",
        "select 1; commit; delete from customers",
    ],
)
def test_a_query_cannot_write_to_postgresql(project, warehouse, query):
    execute(warehouse, "create function wipe() returns int as 'delete from customers; select 1' language sql")

    with pytest.raises(UsageError, match="The database refused the query"):
        taken(ask(project, query, "env:WAREHOUSE_URL"))

    assert execute(warehouse, "select count(*) from customers") == [(300,)]


def test_a_query_cannot_write_to_sqlite(project):
    fill(project, [(1, 2, 0)])
    with pytest.raises(UsageError, match="readonly"):
        taken(ask(project, "delete from t returning *"))
    assert len(taken(ask(project))[1]) == 1


def test_a_dropped_connection_is_transient_and_leaves_no_rows(project, warehouse, monkeypatch):
    monkeypatch.setattr(database, "_CELLS_AT_ONCE", 1)
    query = "select n, pg_sleep(case when n = 250 then 60 else 0 end) from generate_series(1, 300) n"
    kill = "select pg_terminate_backend(pid) from pg_stat_activity where wait_event = 'PgSleep'"
    (killer := threading.Thread(target=lambda: eventually(lambda: execute(warehouse, kill)))).start()
    project.workspace.layout.create()

    with pytest.raises(TransientError, match="broke off"):
        taken(ask(project, query, "env:WAREHOUSE_URL"))

    killer.join()
    assert not list((project.home / "staging").iterdir())


@pytest.mark.parametrize(
    ("change", "kind", "said"),
    [
        (lambda url: url.replace(PASSWORD, f"{PASSWORD}x"), UsageError, "password authentication failed"),
        (lambda url: f"{url}x", UsageError, "does not exist"),
        (lambda url: url.replace(PASSWORD, f"a@{PASSWORD}"), UsageError, "%40"),
        (lambda url: url.replace("://", ":"), UsageError, "not a database URL"),
        (lambda url: url.replace("postgresql", "postgress"), UsageError, "no dialect 'postgress'"),
        (lambda url: url.replace("postgresql", "mysql+mysqldb"), UsageError, "mysqldb cannot be loaded"),
        (lambda url: url.replace("postgresql", "postgresql+pg8000"), UsageError, "pg8000.*cannot be loaded"),
        (lambda url: f"{url}?sslmode=bad", UsageError, "invalid sslmode"),
        (lambda url: url.replace("postgresql", "postgresql+asyncpg"), UsageError, "asynchronous"),
        (lambda url: "", UsageError, "WAREHOUSE_URL, which is not set"),
    ],
)
def test_a_wrong_url_is_named_without_its_password(project, warehouse, monkeypatch, change, kind, said):
    monkeypatch.setenv("WAREHOUSE_URL", change(warehouse))

    with pytest.raises(kind, match=said) as caught:
        taken(ask(project, "select * from customers", "env:WAREHOUSE_URL"))

    assert PASSWORD not in str(caught.value)
    assert caught.value.__cause__ is None


def test_the_password_may_come_by_itself_and_the_query_from_a_file(project, warehouse, monkeypatch):
    monkeypatch.setenv("ITS_PASSWORD", PASSWORD)
    (project.folder / "rows.sql").write_text("-- All of them\nselect * from customers;\n", "utf-8-sig")
    url = warehouse.replace(f":{PASSWORD}", "").replace("postgresql", "postgres")

    assert len(taken(ask(project, None, url, password="env:ITS_PASSWORD", query_file="rows.sql"))[1]) == 300


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("select * from t where 0", "gives no rows"),
        ("select * from nowhere", "no such table: nowhere"),
        ("select a, a from t", "two columns called 'a'"),
    ],
)
def test_a_query_that_gives_no_table_says_why(project, query, said):
    fill(project, [(1, 2, 0)])
    with pytest.raises(UsageError, match=said):
        taken(ask(project, query))


def test_the_watcher_sees_any_change_of_the_rows_unless_it_is_given_a_query(project):
    whole = ask(project, "with all_rows as (select * from t) select * from all_rows order by random() -- all")
    own, seen = ask(project, watch_query="select max(a) from t"), []
    for rows in ([(1, 2, None)], [(5, 2, None)], [(5, 2, 1)], [(5, 2, 1), (1, 1, 1)], [(1, 1, 1), (5, 2, 1)]):
        fill(project, rows)
        listing = query_listing(whole, str)
        seen.append([listing[EVERY_CELL], listing["query"], query_listing(own, str)])

    changed = [[int(then != now) for then, now in zip(*pair, strict=True)] for pair in pairwise(seen)]
    assert changed == [[1, 0, 1], [1, 1, 0], [1, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ({"path": "shop.db"}, "SQLite database.*data.sql"),
        ({"path": f"postgresql://me:{PASSWORD}@127.0.0.1/shop"}, "data.sql"),
        ({"path": "select * from t"}, "data.sql"),
        ({"path": "rows.sql"}, "data.sql.query_file"),
        ({"path": "features.py"}, "data.features"),
        ({"sql": "select * from t"}, "both url and query"),
        ({"sql": {"url": "shop.db", "query": "select 1"}}, "sqlite:///shop.db"),
        ({"sql": {"url": "sqlite:///shp.db", "query": "select 1"}}, "not a file"),
        ({"sql": {"url": "sqlite:///shop.db", "query": "rows.sql"}}, "query_file"),
        ({"sql": {"url": f"postgresql://me:{PASSWORD}@127.0.0.1/shop", "query": "select 1"}}, "no secret"),
        ({"sql": {"url": f"mssql:///?odbc_connect=PWD%3D{PASSWORD}", "query": "select 1"}}, "no secret"),
        ({"sql": {"url": "sqlite:///shop.db", "password": PASSWORD, "query": "select 1"}}, "no secret"),
        ({"path": "data.csv", "sql": {"url": "env:A", "query": "select 1"}}, "either path or sql"),
        ({"path": "data.csv", "features": "features.py"}, "features.py:add_features"),
    ],
)
def test_what_is_in_the_wrong_place_is_pointed_to_its_key(project, cli, data, said):
    fill(project, [(1, 2, 0)])
    (project.folder / "rows.sql").write_text("select * from t")
    (project.folder / "features.py").write_text("import pandas\n")
    project.write_spec(data=data | {"target": "churn"})

    code, _, errors = cli("plan", "--spec", project.spec_file)

    assert (code, bool(re.search(said, " ".join(errors.split())))) == (2, True), errors
    assert PASSWORD not in errors
    assert not (project.folder / "shp.db").exists()


def test_a_url_given_as_a_file_is_not_repeated(cli):
    code, _, errors = cli("inspect", f"postgresql://me:{PASSWORD}@127.0.0.1/shop")
    assert (code, "data.sql" in errors, PASSWORD in errors) == (2, True, False)


@pytest.mark.parametrize(
    "change", ["data.sql.query=select 2", "data.sql.url=env:HOME", "data.features=a.py:b"]
)
def test_the_form_cannot_choose_what_is_run(project, change):
    ask(project)
    with pytest.raises(UsageError, match="The form cannot choose"):
        spec_from_form(project.spec_file, None, "", False, [change])
    check_files(spec_from_form(project.spec_file, None, "data.csv", False, []))
