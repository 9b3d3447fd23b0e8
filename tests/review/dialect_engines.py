"""Runners of a dialect's query on data frames, in MariaDB and in a local Spark session."""

import os
from contextlib import contextmanager

import polars as pl

MARIADB_TYPES = {
    pl.String: "VARCHAR(200)",
    pl.Float64: "DOUBLE",
    pl.Int64: "BIGINT",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
    pl.Datetime: "DATETIME(6)",
}
SPARK_OPTIONS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": "2",
    # For a few rows, compiling a query takes longer than interpreting it.
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
}


class MariaDb:
    dialect = "mysql"

    def __init__(self, cursor):
        self.cursor = cursor

    def load_tables(self, frames):
        def quote(name):
            return f"`{name.replace('`', '``')}`"

        for name, frame in frames.items():
            columns = (f"{quote(c.name)} {MARIADB_TYPES[c.dtype.base_type()]}" for c in frame)
            self.cursor.execute(f"CREATE OR REPLACE TABLE {quote(name)} ({', '.join(columns)})")
            insert = f"INSERT INTO {quote(name)} VALUES ({', '.join(['%s'] * frame.width)})"
            self.cursor.executemany(insert, frame.fill_nan(None).rows())

    def run_query(self, query, cutoff=None):
        self.cursor.execute("SET @cutoff = %s", [cutoff])
        self.cursor.execute(query)
        return list(self.cursor.fetchall())


class Spark:
    dialect = "spark"

    def __init__(self, session, directory):
        self.session = session
        self.directory = directory

    def load_tables(self, frames):
        for name, frame in frames.items():
            path = self.directory / f"{len([*self.directory.iterdir()])}.parquet"
            frame.write_parquet(path)
            self.session.read.parquet(str(path)).createOrReplaceTempView(name)

    def run_query(self, query, cutoff=None):
        return list(map(tuple, self.session.sql(query, {"cutoff": cutoff}).collect()))


@contextmanager
def open_mariadb(socket_path):
    """Yield a runner on a new database, whose collation ignores case, accents and padding."""
    import pymysql

    name = f"symml_{os.getpid()}"
    with pymysql.connect(unix_socket=socket_path) as connection, connection.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {name} COLLATE utf8mb4_general_ci")
        cursor.execute(f"USE {name}")
        try:
            yield MariaDb(cursor)
        finally:
            cursor.execute(f"DROP DATABASE {name}")


@contextmanager
def open_spark(directory):
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    options = {**SPARK_OPTIONS, "spark.sql.warehouse.dir": str(directory / "warehouse")}
    with SparkSession.builder.master("local[2]").config(map=options).getOrCreate() as session:
        yield Spark(session, directory)
