"""An unmodified pymesos, in this process, against a paused cluster."""

import importlib
import signal
import sys

import pytest

from apportion.allocator.testing import sync_cluster

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:invalid escape sequence")]


@pytest.fixture(scope="module")
def pymesos(mesos_clients):
    [packages] = mesos_clients.glob("lib/python*/site-packages")
    on_interrupt = signal.getsignal(signal.SIGINT)
    sys.path.append(str(packages))
    try:
        return importlib.import_module("pymesos")
    finally:
        sys.path.remove(str(packages))
        signal.signal(signal.SIGINT, on_interrupt)  # Importing it replaces the handler.


def keeper(pymesos):
    class Keeper(pymesos.Scheduler):
        """Keeps one service running."""

        def __init__(self):
            self.heard = []
            self.launched = 0
            self.wanted = True

        def resourceOffers(self, driver, offers):
            for offer in offers:
                if not self.wanted:
                    driver.declineOffer(offer["id"])
                    continue
                self.launched, self.wanted = self.launched + 1, False
                task = {
                    "name": "web",
                    "task_id": {"value": f"web-{self.launched}"},
                    "agent_id": offer["agent_id"],
                    "command": {"value": "serve"},
                    "resources": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}}],
                }
                driver.launchTasks(offer["id"], [task])

        def statusUpdate(self, driver, status):
            self.heard.append((status["timestamp"], status["task_id"]["value"], status["state"]))
            self.wanted |= status["state"] == "TASK_FAILED"

    return Keeper()


def life_story(pymesos):
    scheduler = keeper(pymesos)
    info = {
        "user": "me",
        "name": "keeper",
        "failover_timeout": 3600,
        "capabilities": [{"type": "PARTITION_AWARE"}],
    }
    with sync_cluster(port=0, framework_patience=25, settle_timeout=30, agent_timeout=20) as cluster:
        [agent] = cluster.add_agents(1, "cpus:4;mem:4096")
        driver = pymesos.MesosSchedulerDriver(scheduler, info, cluster.daemon.http)
        driver.start()
        try:
            cluster.wait_for_framework("keeper")
            cluster.advance(2)
            cluster.fail_task("web-1")
            cluster.advance(8)
            cluster.partition(agent)
            cluster.advance(30)
            cluster.heal(agent)
            cluster.advance(10)
            cluster.restart()
            cluster.wait_for_framework("keeper")
            cluster.advance(10)
            cluster.finish_task("web-2")
            cluster.settle()
            return list(scheduler.heard)
        finally:
            driver.stop(failover=True)
            driver.join()


def test_a_failure_a_partition_and_a_restart_are_heard_alike_a_hundred_times(pymesos):
    for _ in range(100):
        assert life_story(pymesos) == [
            (0, "web-1", "TASK_RUNNING"),
            (2, "web-1", "TASK_FAILED"),
            (3, "web-2", "TASK_RUNNING"),
            (30, "web-2", "TASK_UNREACHABLE"),
            (40, "web-2", "TASK_RUNNING"),
            (50, "web-2", "TASK_RUNNING"),  # The new master learns of it from its agent.
            (60, "web-2", "TASK_FINISHED"),
        ]
