import sys

import pytest
from click.testing import CliRunner

from derive.cli.app import main


@pytest.fixture
def derive(tmp_path, monkeypatch):
    """Run a command in an empty directory, expecting an exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run_command(*args, status=0, charset="utf-8"):
        result = CliRunner(charset).invoke(main, args, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run_command
