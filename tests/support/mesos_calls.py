"""Mesos calls that use every field we read, and a way to spoil them."""

import copy


def value(text):
    return {"value": text}


LABELS = {"labels": [{"key": "k", "value": "v"}]}
RESOURCES = [
    {
        "name": "cpus",
        "type": "SCALAR",
        "scalar": value(0.5),
        "role": "eng",
        "reservation": {"labels": LABELS},
    },
    {"name": "ports", "type": "RANGES", "ranges": {"range": [{"begin": 80, "end": 81}]}},
    {"name": "slots", "type": "SET", "set": {"item": ["a"]}, "revocable": {}},
    {
        "name": "disk",
        "type": "SCALAR",
        "scalar": value(1),
        "reservations": [{"type": "DYNAMIC", "role": "eng"}],
        "disk": {"persistence": {"id": "v"}, "source": {"type": "MOUNT", "mount": {"root": "/m"}}},
    },
]
EXECUTOR = {"executor_id": value("e"), "command": value("run"), "resources": RESOURCES}
COMMAND = {"shell": False, "value": "/bin/sleep", "arguments": ["sleep", "1"]}
KEPT = {
    "command": COMMAND
    | {
        "uris": [{"value": "http://example.com/a.tgz", "extract": False}],
        "environment": {"variables": [{"name": "MODE", "value": "fast"}]},
    },
    "container": {
        "type": "MESOS",
        "mesos": {"image": {"type": "DOCKER", "docker": {"name": "nginx"}}},
        "volumes": [{"container_path": "/data", "host_path": "/srv", "mode": "RO"}],
    },
    "health_check": {"type": "HTTP", "http": {"port": 80, "path": "/up"}, "delay_seconds": 1.5},
    "check": {"type": "TCP", "tcp": {"port": 80}},
    "kill_policy": {"grace_period": {"nanoseconds": 3 * 10**9}},
    "discovery": {"visibility": "CLUSTER", "ports": {"ports": [{"number": 80}]}},
    "limits": {"cpus": value("Infinity")},
}
TASK = {"task_id": value("t"), "name": "n", "resources": RESOURCES, "labels": LABELS, **KEPT}
ON_HOST = {"selector": {"pseudoattribute_type": "HOSTNAME"}, "predicate": {"text_matches": {"regex": "a.*"}}}
FRAMEWORK = {
    "framework_info": {
        "name": "f",
        "id": value("id"),
        "roles": ["roles"],
        "capabilities": [{"type": "MULTI_ROLE"}],
        "failover_timeout": 1.7976931348623157e308,
        "checkpoint": True,
        "offer_filters": {
            "roles": {"min_allocatable_resources": {"quantities": [{"quantities": {"cpus": value(2)}}]}}
        },
    },
    "suppressed_roles": ["roles"],
    "offer_constraints": {"role_constraints": {"roles": {"groups": [{"attribute_constraints": [ON_HOST]}]}}},
}
OPERATIONS = [
    {"type": "LAUNCH", "launch": {"task_infos": [TASK]}},
    {"type": "LAUNCH_GROUP", "launch_group": {"executor": EXECUTOR, "task_group": {"tasks": [TASK]}}},
    {"type": "CREATE", "create": {"volumes": RESOURCES}, "id": value("op")},
]
ADDRESSED = {"agent_id": value("a"), "executor_id": value("e"), "task_id": value("t")}
SCHEDULER_BODIES = {
    "SUBSCRIBE": FRAMEWORK,
    "UPDATE_FRAMEWORK": FRAMEWORK,
    "ACCEPT": {"offer_ids": [value("7")], "operations": OPERATIONS, "filters": {"refuse_seconds": 1}},
    "DECLINE_INVERSE_OFFERS": {"inverse_offer_ids": [value("7")]},
    "REVIVE": {"roles": ["eng"]},
    "ACKNOWLEDGE": {**ADDRESSED, "uuid": "A" * 22 + "=="},
    "MESSAGE": {**ADDRESSED, "data": "AP8="},
    "RECONCILE": {"tasks": [ADDRESSED]},
    "KILL": {**ADDRESSED, "kill_policy": KEPT["kill_policy"]},
    "ACKNOWLEDGE_OPERATION_STATUS": {"operation_id": value("op"), "uuid": "A" * 22 + "=="},
    "RECONCILE_OPERATIONS": {"operations": [{"operation_id": value("op")}]},
}
WINDOW = {"machine_ids": [{"ip": "10.0.0.1"}], "unavailability": {"start": {"nanoseconds": 10**18}}}
OPERATOR_BODIES = {
    "UPDATE_WEIGHTS": {"weight_infos": [{"role": "eng", "weight": 2}]},
    "UPDATE_QUOTA": {"force": True, "quota_configs": [{"role": "eng", "limits": {"cpus": value(1)}}]},
    "SET_QUOTA": {
        "quota_request": {"role": "e", "guarantee": [{"name": "m", "type": "SCALAR", "scalar": value(1)}]}
    },
    "RESERVE_RESOURCES": {**ADDRESSED, "resources": RESOURCES},
    "UPDATE_MAINTENANCE_SCHEDULE": {"schedule": {"windows": [WINDOW]}},
    "DRAIN_AGENT": {**ADDRESSED, "mark_gone": True, "max_grace_period": {"seconds": 1}},
}
CALLS = [
    {"type": kind, "framework_id": value("id"), kind.lower(): body}
    for kind, body in (SCHEDULER_BODIES | OPERATOR_BODIES).items()
]


ODDITIES = [None, True, 0, -1, 0.0001, 1e308, 10**30, 10**400, "", "nan", "-inf", "é\0", "\ud800", "x" * 600]
ODDITIES += [[], {}, [[]], [None], {"value": {}}, "LAUNCH", "RESERVE", "RANGES", RESOURCES, TASK]


def mutated(part, chance):
    if not (isinstance(part, dict | list) and part) or chance.random() < 0.12:
        return chance.choice([*ODDITIES, [part], [part, part]])
    changed = copy.copy(part)
    key = chance.choice(list(part) if isinstance(part, dict) else range(len(part)))
    changed[key] = mutated(part[key], chance)
    return changed


def damaged(data, chance):
    """With a few bytes changed, added or taken out, or cut short."""
    changed = bytearray(data)
    for _ in range(chance.choice((1, 1, 2, 5))):
        start, size = chance.randrange(len(changed) + 1), chance.choice((0, 1, 1, 1, 1, 4, len(data)))
        changed[start : start + size] = chance.randbytes(chance.choice((0, 1, 1, 1, 1, 4)))
    return bytes(changed)
