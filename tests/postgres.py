"""A PostgreSQL server of the tests' own, on loopback, which asks for a password."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

PASSWORD = "s3cr3t-of-the-warehouse"


def programs():
    """The folder that holds the server's programs. Debian keeps it off the path."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


@contextmanager
def server():
    """Yields its URL."""
    # PostgreSQL refuses to run as root.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="retrainer-postgres-") as folder:
        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, f"{folder}/password") if user else ():
            shutil.chown(path, **user)
        options = ["-D", "data", "-U", "analyst", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8"]
        initdb = [programs() / "initdb", *options, "--no-sync", "--no-locale"]
        subprocess.run(initdb, cwd=folder, check=True, capture_output=True, **user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        start = [programs() / "postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        process = subprocess.Popen(start, cwd=folder, stderr=subprocess.DEVNULL, **user)
        url = f"postgresql://analyst:{PASSWORD}@127.0.0.1:{port}/postgres"
        try:
            while not _answers(url):
                assert process.poll() is None, "PostgreSQL did not start"
                time.sleep(0.05)
            yield url
        finally:
            process.send_signal(signal.SIGQUIT)
            process.wait()


def execute(url, statement, rows=None):
    with psycopg.connect(url, autocommit=True) as connection:
        if rows is not None:
            return connection.cursor().executemany(statement, rows)
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def _answers(url):
    try:
        return execute(url, "select 1")
    except psycopg.OperationalError:
        return False
