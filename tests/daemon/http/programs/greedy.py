"""A pymesos framework in the role `eng` that starts a 4-CPU task wherever one fits."""

import sys

from pymesos import MesosSchedulerDriver, Scheduler


class Greedy(Scheduler):
    def resourceOffers(self, driver, offers):
        for offer in offers:
            cpus = sum(each["scalar"]["value"] for each in offer["resources"] if each["name"] == "cpus")
            task = {
                "name": "large",
                "task_id": offer["id"],
                "agent_id": offer["agent_id"],
                "command": {"value": "serve"},
                "resources": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 4}}],
            }
            driver.launchTasks(offer["id"], [task] if cpus >= 4 else [])


MesosSchedulerDriver(Greedy(), {"user": "test", "name": "greedy", "role": "eng"}, sys.argv[1]).run()
