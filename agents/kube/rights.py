"""The rights that the bridge needs besides reading, and asking at the start whether it has them."""

from apportion.agents.kube.api import kinds
from apportion.agents.kube.api.client import Api
from apportion.proto.errors import Refusal

WRITES = (
    ("create", "pods/binding"),
    ("patch", "pods/status"),
    ("delete", "pods"),
    ("patch", "persistentvolumes"),
    ("patch", "persistentvolumeclaims"),
    ("create", "events"),
)


async def check_write_rights(api: Api, who: str) -> None:
    missing = [f"{verb} {resource}" for verb, resource in WRITES if not await _may(api, verb, resource)]
    if missing:
        raise Refusal(f"{who} may not {', '.join(missing)}; --shadow needs only read rights", "forbidden")


async def _may(api: Api, verb: str, resource: str) -> bool:
    resource, _, subresource = resource.partition("/")
    attributes = {"verb": verb, "resource": resource, "subresource": subresource}
    review = await api.request(
        "POST", kinds.ACCESS_REVIEW.path(), {"spec": {"resourceAttributes": attributes}}
    )
    return bool(review["status"]["allowed"])
