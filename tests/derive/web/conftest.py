import re
import signal
import subprocess
import sys

import pytest


@pytest.fixture(scope="package")
def server_url():
    command = [sys.executable, "-m", "derive", "serve", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0
