"""A pymesos framework whose one task writes a file. It prints how the task ended."""

import sys

from pymesos import MesosSchedulerDriver, Scheduler

master, path = sys.argv[1:]


class Writing(Scheduler):
    launched = False

    def resourceOffers(self, driver, offers):
        if self.launched:
            return
        self.launched = True
        variables = [{"name": "TEXT", "value": "from Mesos' API"}, {"name": "FILE", "value": path}]
        task = {
            "name": "write",
            "task_id": {"value": "write"},
            "agent_id": offers[0]["agent_id"],
            "command": {"value": 'echo "$TEXT" > "$FILE"', "environment": {"variables": variables}},
            "resources": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 0.1}}],
        }
        driver.launchTasks(offers[0]["id"], [task])

    def statusUpdate(self, driver, update):
        if update["state"] not in ("TASK_STARTING", "TASK_RUNNING"):
            print(update["state"], flush=True)
            driver.stop()


MesosSchedulerDriver(Writing(), {"user": "nobody", "name": "writing"}, master).run()
