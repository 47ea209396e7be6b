import os
import re
import subprocess
import sys

import pytest

from tests.pipeline.labelling.conftest import classified, root  # noqa: F401


@pytest.fixture
def serve(tmp_path):
    """Starts the real command, away from the run's folders. Gives its process and its address."""
    processes = []

    def start(csv, port=0):
        command = [
            sys.executable,
            "-m",
            "pipeline.interface.cli",
            "review",
            "--csv",
            csv,
            "--port",
            str(port),
        ]
        project = {"PYTHONPATH": os.pathsep.join(sys.path)}
        processes.append(
            subprocess.Popen(
                command, cwd=tmp_path, env=os.environ | project, stdout=subprocess.PIPE, text=True
            )
        )
        return processes[-1], re.search(r"http://127\.0\.0\.1:\d+/", processes[-1].stdout.readline())[0]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on(
        "request",
        lambda request: request.url.startswith(("http://127.0.0.1:", "data:")) or errors.append(request.url),
    )
    yield page
    page.close()
    assert not errors
