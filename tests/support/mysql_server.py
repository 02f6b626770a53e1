"""A real MariaDB or MySQL, whose default charset is latin1 so that we cannot lean on it."""

import functools
import itertools
import os
import shutil
import subprocess
from pathlib import Path

import pymysql

from everypage.local.conda import conda_prefix
from tests.support.server_process import ServerProcess


@functools.cache
def mysql_binary():
    """The installed server, else conda-forge's MySQL, which EVERYPAGE_TEST_SQL=mysql forces."""
    path = os.environ["PATH"] + ":/usr/sbin"
    installed = shutil.which("mariadbd", path=path) or shutil.which("mysqld", path=path)
    if installed and os.environ.get("EVERYPAGE_TEST_SQL") != "mysql":
        return Path(installed).resolve()
    return conda_prefix("mysql-server") / "bin/mysqld"


class MySqlServer(ServerProcess):
    """`options` are added to the server's command line."""

    not_ready_errors = (pymysql.OperationalError,)

    def __init__(self, *options):
        super().__init__()
        self._options = options
        self._numbers = itertools.count(1)
        self.is_mariadb = mysql_binary().name == "mariadbd"

    def _storage_options(self):
        return [
            "--no-defaults",
            f"--datadir={self.dir}/data",
            f"--tmpdir={self.dir}",
            "--innodb-buffer-pool-size=64M",
            # A commit survives the server's death, though not the machine's.
            "--innodb-flush-log-at-trx-commit=2",
            "--innodb-use-native-aio=0",
            "--innodb-log-file-size=32M" if self.is_mariadb else "--innodb-redo-log-capacity=32M",
            *(["--user=root"] if os.geteuid() == 0 else []),
        ]

    def _initialise(self):
        if self.is_mariadb:
            installer = mysql_binary().parents[1] / "bin/mariadb-install-db"
            flags = ["--auth-root-authentication-method=normal", "--skip-test-db"]
        else:
            installer, flags = mysql_binary(), ["--initialize-insecure"]
        done = subprocess.run([installer, *self._storage_options(), *flags], capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")

    def start(self):
        if not (self.dir / "data").exists():
            self._initialise()
        return super().start()

    def command(self):
        return [
            mysql_binary(),
            *self._storage_options(),
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self.dir}/mysql.sock",
            "--character-set-server=latin1",
            "--collation-server=latin1_swedish_ci",
            "--performance-schema=0",
            *([] if self.is_mariadb else ["--mysqlx=0", "--skip-log-bin"]),
            *self._options,
        ]

    def execute(self, *statements):
        """Run statements as the administrator, and return the last one's rows."""
        socket = str(self.dir / "mysql.sock")
        with pymysql.connect(unix_socket=socket, user="root", autocommit=True) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall()

    def answers(self):
        return self.execute("SELECT 1")

    def new_database(self):
        """The URL of an empty database, for a user who has a password and no other rights."""
        self.start()
        name = f"crawl_{next(self._numbers)}"
        self.execute(
            f"CREATE DATABASE {name}",
            f"CREATE USER {name}@'127.0.0.1' IDENTIFIED BY 'sql-secret'",
            f"GRANT ALL ON {name}.* TO {name}@'127.0.0.1'",
        )
        return f"mysql://{name}:sql-secret@127.0.0.1:{self.port}/{name}"
