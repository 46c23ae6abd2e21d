import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def mesos_clients():
    if not (folder := os.environ.get("APPORTION_MESOS_CLIENTS")):
        pytest.skip("needs APPORTION_MESOS_CLIENTS, a folder built by .ci/install-mesos-clients")
    return Path(folder).resolve()
