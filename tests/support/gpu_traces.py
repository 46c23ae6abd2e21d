"""Made-up GPU traces, and a check of placements that shares no code with the placer."""

import csv
from random import Random

from apportion.bench.simulate.inputs import Inputs

NODE_HEADER = "sn,cpu_milli,memory_mib,gpu,model"
POD_HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time"


def write_trace(folder, nodes, pods):
    paths = folder / "nodes.csv", folder / "pods.csv"
    for path, lines in zip(paths, ([NODE_HEADER, *nodes], [POD_HEADER, *pods]), strict=True):
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return paths


def read_trace(nodes_path, pods_path, timed=True):
    trace = Inputs(nodes_path, pods_path).read(timed=timed)
    return trace.nodes, trace.jobs


def random_trace(seed, node_count=8, pod_count=150, parts_of_several=False):
    random = Random(seed)
    kinds = ["32000,131072,4,A", "16000,65536,2,B", "64000,262144,8,A", "24000,32768,2,C", "16000,65536,0,"]
    nodes = [f"n{index},{kinds[index % len(kinds)]}" for index in range(node_count)]
    gpus = ["0,0", "1,1000", "1,1000", "2,1000", "1,200", "1,300", "1,500", "1,700"]
    gpus += ["2,400", "3,600"] * parts_of_several
    pods = []
    for index in range(pod_count):
        size = f"{random.choice([1000, 4000, 6000, 12000])},{random.choice([0, 4096, 16384])}"
        models = random.choice(["", "", "", "", "A", "B|C"])
        created = random.randrange(100)
        deleted = "" if random.random() < 0.05 else created + random.randrange(1, 80)
        pods.append(f"p{index},{size},{random.choice(gpus)},{models},{created},{deleted}")
    return nodes, pods


class Ledger:
    """What is free on each node, from the CSV files alone."""

    def __init__(self, nodes_path, pods_path):
        self.nodes = {row["sn"]: row for row in csv.DictReader(nodes_path.read_text().splitlines())}
        self.pods = {row["name"]: row for row in csv.DictReader(pods_path.read_text().splitlines())}
        self.free = {
            name: {"cpu_milli": int(row["cpu_milli"]), "memory_mib": int(row["memory_mib"])}
            | dict.fromkeys(range(int(row["gpu"])), 1000)
            for name, row in self.nodes.items()
        }

    def accepts(self, pod, node):
        models = self.pods[pod].get("gpu_spec")
        return not models or self.nodes[node]["model"] in models.split("|")

    def fits(self, pod, node):
        row, free = self.pods[pod], self.free[node]
        roomy = sum(free[device] >= int(row["gpu_milli"]) for device in range(len(free) - 2))
        enough = all(free[name] >= int(row[name]) for name in ("cpu_milli", "memory_mib"))
        return enough and roomy >= int(row["num_gpu"]) and self.accepts(pod, node)

    def charge(self, pod, node, gpus, sign=1):
        row, free = self.pods[pod], self.free[node]
        assert self.accepts(pod, node)
        assert len(set(gpus)) == len(gpus) == int(row["num_gpu"])
        for key in ("cpu_milli", "memory_mib", *gpus):
            free[key] -= sign * int(row.get(key, row["gpu_milli"]))
        assert min(free.values()) >= 0, f"{pod} overfills {node}"

    def gpu_allocation(self):
        devices = [free[device] for free in self.free.values() for device in range(len(free) - 2)]
        return 1 - sum(devices) / 1000 / len(devices)


def swf_line(number, submit, run=-1, given=-1, asked=-1, limit=-1, status=1, user=-1):
    return f"{number} {submit} 0 {run} {given} -1 -1 {asked} {limit} -1 {status} {user} 1 -1 -1 -1 -1 -1"
