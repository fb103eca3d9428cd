"""Looks into a state folder, and makes files to fill one with."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any


def execute(database: Path, sql: str) -> list[Any]:
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()
