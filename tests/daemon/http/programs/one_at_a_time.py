"""A mesoshttp framework that runs three steps in turn, and prints how each ended."""

import os
import sys

from mesoshttp.client import MesosClient

steps = [("étape", "sleep 0.01", 1), ("too-large", "sleep 0.01", 1000), ("endless", "serve", 1)]
offers = []
busy = False
client = MesosClient([f"http://{sys.argv[1]}"], frameworkName="one at a time")


def proceed():
    global busy
    if not steps and not busy:
        client.get_driver().tearDown()
        os._exit(0)
    if offers and not busy:
        busy = True
        name, command, cpus = steps.pop(0)
        offer = offers.pop()
        resources = [{"name": "cpus", "type": "SCALAR", "scalar": {"value": cpus}}]
        task = {"name": name, "task_id": {"value": name}, "agent_id": offer.get_offer()["agent_id"]}
        offer.accept([{**task, "command": {"value": command}, "resources": resources}])


def on_offers(offered):
    offers.extend(offered)
    proceed()


def on_update(update):
    global busy
    status = update["status"]
    name = status["task_id"]["value"]
    if status["state"] != "TASK_RUNNING":
        print(name, status["state"], flush=True)
        busy = False
        proceed()
    elif name == "endless":
        client.get_driver().kill(status["agent_id"]["value"], name)


client.on(MesosClient.OFFERS, on_offers)
client.on(MesosClient.UPDATE, on_update)
client.register()
sys.exit("the stream ended")
