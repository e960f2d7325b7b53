"""DuckDB, which is told only of what has been committed."""

import duckdb

from .answers import Answer


class Referee:
    def __init__(self):
        self._statements = []
        self._connect()

    def execute(self, sql):
        self._duck.execute(sql).fetchall()
        self._statements.append(sql)

    def define(self, name, sql):
        """Defines a view or, if DuckDB cannot, makes those that read it fail."""
        self.execute(f"DROP VIEW IF EXISTS {name}")
        try:
            self.execute(f"CREATE VIEW {name} AS {sql}")
        except duckdb.Error:
            self._restore()

    def answer(self, sql, optimized=False):
        """The answer, or DuckDB's error. Its optimizer takes time, and has faults of its own."""
        try:
            if optimized:
                self._duck.execute("PRAGMA enable_optimizer").fetchall()
            table = self._duck.sql(sql).to_arrow_table()
        except (duckdb.Error, OSError) as error:
            table = error
        if optimized or isinstance(table, Exception):
            self._restore()
        return table if isinstance(table, Exception) else Answer(table)

    def close(self):
        self._duck.close()

    def _connect(self):
        self._duck = duckdb.connect(config={"threads": 1})
        self._duck.execute("SET TimeZone = 'UTC'; PRAGMA disable_optimizer")
        self._duck.execute("SET enable_progress_bar = false")
        for sql in self._statements:
            self._duck.execute(sql)

    def _restore(self):
        try:
            self._duck.execute("PRAGMA disable_optimizer").fetchall()
        except duckdb.Error:
            self._connect()
