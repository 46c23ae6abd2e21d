"""A pymesos framework in two lives.

With MASTER it starts services and crashes. With MASTER FRAMEWORK_ID it finds them again and stops them.
"""

import json
import os
import sys

from pymesos import MesosSchedulerDriver, Scheduler

SERVICES = ("web", "cache", "queue")


def service(name, offer):
    cpus = {"name": "cpus", "type": "SCALAR", "scalar": {"value": 0.5}}
    where = {"task_id": {"value": name}, "agent_id": offer["agent_id"]}
    return {"name": name, "command": {"value": "serve"}, "resources": [cpus], **where}


class FirstLife(Scheduler):
    def __init__(self):
        self.launched = False
        self.running = set()

    def resourceOffers(self, driver, offers):
        if not self.launched:
            self.launched = True
            driver.launchTasks(offers[0]["id"], [service(name, offers[0]) for name in SERVICES])

    def statusUpdate(self, driver, status):
        if status["state"] == "TASK_RUNNING":
            self.running.add(status["task_id"]["value"])
        if len(self.running) == len(SERVICES):
            print(driver.framework_id, flush=True)
            os._exit(0)  # With this last update not acknowledged.


class SecondLife(Scheduler):
    def __init__(self):
        self.reconciled = {}
        self.repeated = []
        self.killed = set()

    def reregistered(self, driver, master):
        driver.suppressOffers()
        driver.reconcileTasks([])
        driver.reconcileTasks([{"task_id": {"value": "never-launched"}}])

    def statusUpdate(self, driver, status):
        name, state = status["task_id"]["value"], status["state"]
        if status.get("reason") == "REASON_RECONCILIATION":
            self.reconciled[name] = state
            if state == "TASK_RUNNING":
                driver.killTask(status["task_id"])
        elif state == "TASK_RUNNING":
            self.repeated.append(name)
        elif state == "TASK_KILLED":
            self.killed.add(name)
        if len(self.killed) == len(SERVICES):
            print(json.dumps({"reconciled": self.reconciled, "repeated": self.repeated}))
            driver.stop()


master, *known = sys.argv[1:]
info = {"user": "test", "name": "phoenix", "failover_timeout": 3600}
if known:
    info["id"] = {"value": known[0]}
scheduler = SecondLife() if known else FirstLife()
MesosSchedulerDriver(scheduler, info, master, principal="phoenix", secret="ashes").run()
