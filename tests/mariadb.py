"""A MariaDB server of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress

import pymysql

from tests.project import eventually

PATH = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"


def program():
    return shutil.which("mariadbd", path=PATH)


@contextmanager
def server():
    """Yields its URL, and a function that runs a statement and gives its rows."""
    with tempfile.TemporaryDirectory(prefix="retrainer-mariadb-") as folder:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        options = [
            f"--datadir={folder}",
            f"--socket={folder}/socket",
            f"--port={port}",
            "--skip-grant-tables",
        ]
        options += ["--bind-address=127.0.0.1", "--skip-name-resolve", "--innodb-log-file-size=4M"]
        as_root = ["--user=root"] if os.geteuid() == 0 else []
        process = subprocess.Popen(
            [program(), "--no-defaults", *options, *as_root], stderr=subprocess.DEVNULL
        )

        def execute(statement):
            with (
                pymysql.connect(host="127.0.0.1", port=port, autocommit=True) as link,
                link.cursor() as cursor,
            ):
                cursor.execute(statement)
                return cursor.fetchall()

        def answers():
            assert process.poll() is None, "MariaDB did not start"
            with suppress(pymysql.OperationalError):
                return execute("select 1")

        try:
            eventually(answers)
            execute("create database shop")
            yield f"mysql://analyst@127.0.0.1:{port}/shop", execute
        finally:
            process.kill()
            process.wait()
