"""A real PostgreSQL in a temporary folder, which listens only on a socket in that folder."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import closing
from itertools import count
from pathlib import Path

PASSWORD = "s3cret/p@ss word"
SETTINGS = {
    "listen_addresses": "''",
    "wal_level": "logical",
    "shared_buffers": "64MB",
}


def programs():
    """The folder of the server's programs, or None if they are not installed."""
    folders = []
    if initdb := shutil.which("initdb"):
        folders.append(Path(initdb).resolve().parent)
    if pg_config := shutil.which("pg_config"):
        folders.append(Path(subprocess.check_output([pg_config, "--bindir"], text=True).strip()))
    return next((it for it in folders if (it / "initdb").exists()), None)


class PostgresServer:
    def __init__(self, **settings):
        self._programs, self._numbers = programs(), count()
        # Not pytest's folder, whose path is too long for a socket and which only we may enter.
        self.folder = Path(tempfile.mkdtemp(prefix="everview-pg-"))
        self._data = self.folder / "data"
        self._as_owner = {}
        if os.geteuid() == 0:  # as which it refuses to run
            shutil.chown(self.folder, "nobody")
            self._as_owner = {"user": "nobody", "extra_groups": []}
        (password := self.folder / "password").write_text(PASSWORD)
        password.chmod(0o644)
        login = ["--username=tester", "--auth=password", f"--pwfile={password}"]
        self._run("initdb", self._data, "--no-sync", "--encoding=UTF8", "--locale=C", *login)
        settings = SETTINGS | {"unix_socket_directories": f"'{self.folder}'"} | settings
        with (self._data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = {value}\n" for name, value in settings.items())

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        options = {"cwd": self.folder, "env": {}, "stdout": subprocess.DEVNULL, **self._as_owner}
        subprocess.run(command, check=True, **options)

    def start(self):
        self._run("pg_ctl", "start", "-D", self._data, "-l", self.folder / "log")

    def stop(self, mode):
        """The mode "fast" is a clean shutdown, and "immediate" is a crash."""
        self._run("pg_ctl", "stop", "-D", self._data, "-m", mode)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        if (self._data / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def database(self):
        """A new, empty one, in the place of the last: files are slow to delete once on the disk."""
        number, admin = next(self._numbers), Upstream(self, "postgres")
        readers = "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE active"
        while admin.sql(readers):
            time.sleep(0.01)
        name = f"test{number}"
        admin.sql(f'DROP DATABASE IF EXISTS "test{number - 1}" (FORCE)', f"CREATE DATABASE {name}")
        return Upstream(self, name)


class Upstream:
    """A database of that server."""

    def __init__(self, server, name):
        self.server, self.name = server, name
        self.dsn = f"host={server.folder} port=5432 dbname={name} user=tester password='{PASSWORD}'"

    def connect(self):
        import psycopg2

        connection = psycopg2.connect(self.dsn)
        connection.autocommit = True
        return connection

    def sql(self, *statements):
        """Commits each in turn, and gives the rows of the last."""
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def slots(self):
        mine = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
        return [name for (name,) in self.sql(mine)]

    def pgbench(self, *arguments, **options):
        command = [self.server._programs / "pgbench", *map(str, arguments), self.dsn]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, **pipes, **options)

    def set_up_pgbench(self, scale=1):
        """Gives the names of its tables."""
        with self.pgbench("--initialize", "--quiet", "--scale", scale) as process:
            output = process.stdout.read()
        assert process.returncode == 0, output
        self.sql("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")
        return [f"pgbench_{name}" for name in ("accounts", "tellers", "branches", "history")]
