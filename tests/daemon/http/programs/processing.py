"""task-processing runs one task, and prints how it ended."""

import os
import sys

from task_processing.plugins.mesos.mesos_task_executor import MesosTaskExecutor
from task_processing.runners.sync import Sync

executor = MesosTaskExecutor(role="*", mesos_address=sys.argv[1], initial_decline_delay=0)
event = Sync(executor).run(executor.TASK_CONFIG_INTERFACE(image="busybox", cmd="sleep 0.1"))
print(event.platform_type, flush=True)
os._exit(0)
