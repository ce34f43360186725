"""A real DuckDB and a real PostgreSQL, behind one interface."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import psycopg
import pyarrow

from stream_logit.demo.ports import HOST, free_port
from tests.support.services import program
from tests.support.waiting import wait_for


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    """A connection. `dialect` is its name for `show --sql`, and `error` what it raises."""

    def __init__(self, connection):
        self.connection = connection

    def create(self, types, rows, table="records"):
        """Replace a table. `types` has each column's SQL type, and a row its values as text."""
        columns = ", ".join(f"{quoted(name)} {kind}" for name, kind in types.items())
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        self.connection.execute(f"CREATE TABLE {table} ({columns})")
        self._insert(table, rows)

    def select(self, query):
        """Return the names of a query's columns, and its rows."""
        cursor = self.connection.execute(query)
        return [column[0] for column in cursor.description], cursor.fetchall()


class DuckDB(Database):
    dialect = "duckdb"
    error = duckdb.Error

    def _insert(self, table, rows):
        columns = [pyarrow.array(column, pyarrow.string()) for column in zip(*rows, strict=True)]
        names = [f"c{at}" for at in range(len(columns))]
        self.connection.register("given", pyarrow.table(columns, names=names))
        self.connection.execute(f"INSERT INTO {table} SELECT * FROM given")


class Postgres(Database):
    dialect = "postgres"
    error = psycopg.Error

    def _insert(self, table, rows):
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


@contextmanager
def open_duckdb():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        yield DuckDB(connection)


@contextmanager
def open_postgres():
    """Start a server on loopback. Its locale is C, which knows no letters beyond ASCII."""
    in_debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")))
    programs = Path(program("initdb", *in_debian)).resolve().parent
    password = secrets.token_hex()
    port = free_port()
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            options |= {"user": "nobody", "extra_groups": []}
            shutil.chown(folder, "nobody")
            shutil.chown(Path(folder, "password"), "nobody")
        login = ["--username=tester", "--pwfile=password", "--auth=scram-sha-256"]
        creation = [programs / "initdb", "--no-sync", "--encoding=UTF8", "--locale=C", *login, "db"]
        subprocess.run(creation, check=True, stdout=subprocess.DEVNULL, **options)

        def connected():
            with suppress(psycopg.OperationalError):
                address = {"host": HOST, "port": port, "dbname": "postgres"}
                return psycopg.connect(user="tester", password=password, autocommit=True, **address)

        command = [programs / "postgres", "-D", "db", "-h", HOST, "-p", str(port), "-k", "", "-F"]
        with subprocess.Popen(command, **options) as server:
            try:
                with wait_for(connected) as connection:
                    connection.execute("SET jit = off")  # as the manual advises
                    yield Postgres(connection)
            finally:
                server.send_signal(signal.SIGINT)
