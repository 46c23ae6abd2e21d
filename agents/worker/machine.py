"""What the worker's machine has: CPUs, memory, disk and NVIDIA GPUs."""

import csv
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import psutil
import structlog

from apportion.agents.worker import cgroups
from apportion.proto.errors import Refusal
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import DEVICE
from apportion.proto.resources.text import read_text

_PORTS = "[31000-32000]"
_GPU_QUERY = ["nvidia-smi", "--query-gpu=index,uuid,name,memory.total", "--format=csv,noheader,nounits"]
_GPU_QUERY_SECONDS = 60


class Gpu(NamedTuple):
    device: str
    """What stands for it in CUDA_VISIBLE_DEVICES."""
    uuid: str = ""
    model: str = ""
    memory_mib: str = ""


class Machine(NamedTuple):
    resources: Resources
    devices: list[str]
    """One for each GPU among the resources."""
    labels: dict[str, str]


def discover(work_dir: Path, given: str = "", root: Path = Path("/")) -> Machine:
    """What `given` names replaces what is found under that name, so `gpus:0` hides the GPUs."""
    declared = Resources.parse(given)
    entries = declared.entries() if given.lstrip().startswith("[") else read_text(given)
    named = {kind.name for kind, _ in entries}
    gpus = _visible(_query_gpus(), os.environ.get("CUDA_VISIBLE_DEVICES"))
    found = {
        "cpus": min(len(os.sched_getaffinity(0)), cgroups.cpu_limit(root)),
        "mem": min(psutil.virtual_memory().total, cgroups.memory_limit(root)) // 2**20,
        "disk": shutil.disk_usage(work_dir).total // 2**20,
        "gpus": len(gpus),
        "ports": _PORTS,
    }
    resources = declared + Resources.parse(";".join(f"{n}:{found[n]}" for n in found if n not in named))
    count, part = divmod(resources.quantities().get("gpus", 0), DEVICE)
    if part:
        raise Refusal("a worker has a whole number of gpus")
    if 0 < len(gpus) < count:
        raise Refusal(f"--resources gives {count} gpus, but only {len(gpus)} can be seen here")
    devices = [gpu.device for gpu in gpus[:count]] or [str(index) for index in range(count)]
    return Machine(resources, devices, _labels(gpus[:count]))


def _query_gpus() -> list[Gpu]:
    try:
        query = subprocess.run(
            _GPU_QUERY, capture_output=True, errors="replace", timeout=_GPU_QUERY_SECONDS, check=False
        )
    except FileNotFoundError:
        return []
    except (OSError, subprocess.TimeoutExpired) as error:
        structlog.get_logger().warning("nvidia-smi failed", cause=str(error))
        return []
    if query.returncode:
        structlog.get_logger().warning("nvidia-smi failed", cause=(query.stdout + query.stderr).strip()[:300])
    # Complaints about one broken device come among the rows of the others.
    rows = csv.reader(query.stdout.splitlines(), skipinitialspace=True)
    return [Gpu(*row[:4]) for row in rows if len(row) >= 4 and row[0].isdigit() and row[1].startswith("GPU-")]


def _visible(gpus: list[Gpu], listed: str | None) -> list[Gpu]:
    """Those in the worker's own CUDA_VISIBLE_DEVICES. As in CUDA, a bad entry ends the list."""
    if listed is None:
        return gpus
    visible = []
    for entry in map(str.strip, listed.split(",")):
        if entry.startswith("MIG-"):
            visible.append(Gpu(entry))
            continue
        by_uuid = entry.startswith("GPU-")
        matches = [gpu for gpu in gpus if (gpu.uuid.startswith(entry) if by_uuid else gpu.device == entry)]
        if len(matches) != 1:
            break
        visible += matches
    return list(dict.fromkeys(visible))


def _labels(gpus: list[Gpu]) -> dict[str, str]:
    """Those of NVIDIA's feature discovery for Kubernetes, where all the devices are alike."""
    if len({gpu.model for gpu in gpus}) != 1 or not gpus[0].model:
        return {}
    labels = {"nvidia.com/gpu.product": "-".join(gpus[0].model.split())}
    return labels | ({"nvidia.com/gpu.memory": gpus[0].memory_mib} if gpus[0].memory_mib.isdigit() else {})
