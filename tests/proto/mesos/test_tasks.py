import pytest

from apportion.proto.mesos.fields import Fields
from apportion.proto.mesos.tasks import kept_fields, read_task
from apportion.proto.messages.tasks import TaskSpec
from apportion.proto.resources import NOTHING
from support.mesos import task, value
from support.mesos_calls import KEPT

NEGATIVE = {"nanoseconds": -1}
DOCKER = {"type": "DOCKER", "docker": {"image": "nginx"}}


def read(**fields):
    return read_task(Fields(task("t") | fields))


def with_executor(**fields):
    return {"command": None, "executor": {"executor_id": value("e"), **fields}}


def with_variable(**fields):
    return {"command": {"value": "run", "environment": {"variables": [{"name": "A", **fields}]}}}


def with_volume(**fields):
    return {"container": {"type": "MESOS", "volumes": [{"container_path": "/a", "mode": "RW", **fields}]}}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        *[({"task_id": value(text)}, "task_id cannot be") for text in (".", "..", "a/b", "a\\b", "a\n")],
        ({"task_id": value("x" * 256)}, "longer than 255"),
        ({"name": None}, "name is missing"),
        (with_executor(), "needs a command"),
        (with_executor(type="DEFAULT"), "only LAUNCH_GROUP"),
        (with_executor(command=value("run"), shutdown_grace_period=NEGATIVE), "cannot be negative"),
        (with_executor(command=value("run"), executor_id=value("a/b")), "executor_id cannot be"),
        ({"limits": {"cpus": value(0.5)}}, "below the request of 1"),
        ({"limits": {"mem": value("-Infinity")}}, "below the request of 64"),
        ({"limits": {"disk": value(1)}}, "only cpus and mem"),
        ({"container": {"type": "DOCKER"}}, "needs `docker`"),
        ({"container": {"type": "ROCKET"}}, "must be one of DOCKER, MESOS"),
        ({"container": DOCKER | {"docker": {}}}, "container.docker.image is missing"),
        (with_volume(), "exactly one of"),
        (with_volume(source={"type": "HOST_PATH"}), "the field that it names"),
        (with_variable(), "needs a value"),
        (with_variable(type="SECRET", value="a"), "needs a value"),
        ({"health_check": {}}, "needs the type"),
        ({"health_check": {"type": "HTTP"}}, "needs the type"),
        ({"health_check": {"type": "COMMAND", "command": {}}}, "has no value"),
        ({"health_check": {"type": "HTTP", "http": {"port": 80, "scheme": "ftp"}}}, "http or https"),
        ({"health_check": {"type": "HTTP", "http": {"port": 80, "path": "up"}}}, "start with a slash"),
        ({"health_check": {"type": "TCP", "tcp": {"port": -1}}}, "tcp.port must be a whole number"),
        ({"health_check": {"type": "TCP", "tcp": {"port": 1}, "delay_seconds": -1}}, "cannot be negative"),
        ({"check": {}}, "needs the type"),
        ({"kill_policy": {"grace_period": NEGATIVE}}, "grace_period cannot be negative"),
        ({"max_completion_time": NEGATIVE}, "cannot be negative"),
    ],
)
def test_what_mesos_refuses_is_a_defect(fields, cause):
    assert cause in read(**fields).defect


@pytest.mark.parametrize(
    "fields",
    [
        {"task_id": value("é" * 255)},
        {"task_id": value("...")},
        {"name": ""},
        {"limits": {"cpus": value(1), "mem": value("Infinity")}},
        {"health_check": {"http": {"port": "80"}}},
        {"container": {"type": 2}},
        with_executor(command=value("run")),
    ],
)
def test_what_mesos_allows_is_no_defect(fields):
    assert read(**fields).defect == ""


def test_a_worker_is_told_how_to_start_the_process():
    spec = read(**KEPT, max_completion_time={"nanoseconds": 10**9})
    assert (spec.program, spec.argv, spec.env) == ("/bin/sleep", ("sleep", "1"), {"MODE": "fast"})
    assert (spec.grace_seconds, spec.max_runtime) == (3, 1)
    assert spec.needs == ("the image nginx", "volumes", "URIs")


def test_a_plain_shell_command_keeps_nothing_more():
    spec = read(command={"value": "echo $A", "arguments": None})
    assert (spec.command, spec.argv, spec.needs, spec.mesos) == ("echo $A", (), (), "")
    assert kept_fields(spec) == {"command": value("echo $A")}


@pytest.mark.parametrize("text", ["{", "[]", '{"container": 1}', '{"name": "other"}'])
def test_what_a_client_of_the_wire_puts_among_the_kept_fields_is_passed_over(text):
    assert kept_fields(TaskSpec("t", NOTHING, mesos=text)) == {}
