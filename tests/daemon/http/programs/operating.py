"""pymesos' operator driver sets a quota and a weight, and prints what it reads back."""

import json
import sys

from pymesos import MesosOperatorMasterDriver

driver = MesosOperatorMasterDriver(sys.argv[1])
driver.setQuota({"role": "eng", "guarantee": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 2}}]})
driver.updateWeights([{"role": "eng", "weight": 2.5}])
report = {"quota": driver.getQuota(), "weights": driver.getWeights(), "agents": driver.getAgents()}
driver.removeQuota("eng")
print(json.dumps({**report, "removed": driver.getQuota()}))
