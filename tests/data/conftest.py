import signal

import pytest
from click.testing import CliRunner

from everypage.cli import everypage


@pytest.fixture
def services(project, database_url):
    return project.configure(database_url=database_url).services


@pytest.fixture
def cli(project, monkeypatch):
    """A command in this process, which spares its start-up."""
    monkeypatch.chdir(project.path)
    monkeypatch.setattr("everypage.cli.shared.configure_logging", lambda *_, **__: None)
    on_sigterm = signal.getsignal(signal.SIGTERM)

    def run(*arguments, status=0):
        done = CliRunner().invoke(
            everypage, list(map(str, arguments)), env=project.env, catch_exceptions=False
        )
        assert done.exit_code == status, done.output
        return done

    yield run
    signal.signal(signal.SIGTERM, on_sigterm)
