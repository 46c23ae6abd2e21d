import pytest

from apportion.agents.kube.roles import role_of
from apportion.proto import Refusal

GRANTS = {"eng": ["eng-*"], "shared/batch": ["*"]}


@pytest.mark.parametrize(
    ("marks", "role"),
    [
        ({}, "eng-web"),
        ({"apportion/role": "eng.web"}, "eng/web"),
        ({"apportion/role": "eng-web.canary", "queue": "root.eng"}, "eng-web/canary"),
        ({"yunikorn.apache.org/queue": "root.shared.batch"}, "shared/batch"),
        ({"queue": "root.eng"}, "eng"),
        ({"queue": "root.default"}, "eng-web"),
        ({"queue": "emails"}, "eng-web"),
        ({"kueue.x-k8s.io/queue-name": "eng"}, "eng"),
        ({"kueue.x-k8s.io/queue-name": "user-queue"}, "eng-web/user-queue"),
    ],
)
def test_a_role_comes_from_a_label_or_else_the_namespace(marks, role):
    assert role_of("eng-web", marks, GRANTS) == role


@pytest.mark.parametrize("role", ["eng", "shared", "sales-2", "sales/../eng", "*"])
def test_a_namespace_cannot_claim_anothers_role(role):
    with pytest.raises(Refusal):
        role_of("sales", {"apportion/role": role}, GRANTS)
