"""Deserved shares, as `roles` shows them."""

import pytest

from apportion.proto.messages.operators import Quota, SetQuotas
from support.pods import pod, submit

ENDLESS = "cpus:1", 200


@pytest.mark.parametrize(
    ("demands", "weights", "quotas", "expected"),
    [
        ({"a": ENDLESS, "b": ENDLESS}, {"b": 2}, [], {"a": 1 / 3, "b": 2 / 3}),
        ({"a": ("cpus:1", 9), "b": ENDLESS, "c": ENDLESS}, {}, [], {"a": 0.1, "b": 0.45, "c": 0.45}),
        ({"a": ENDLESS, "b": ("cpus:11", 5)}, {}, [], {"a": 1, "b": 0}),
        ({"a": ENDLESS, "b": ENDLESS}, {}, [Quota("a", limits={"cpus": 18})], {"a": 0.2, "b": 0.8}),
        ({"a": ENDLESS, "b": ENDLESS}, {}, [Quota("a", {"cpus": 72})], {"a": 0.8, "b": 0.2}),
        ({"a": ENDLESS, "b": ENDLESS}, {}, [Quota("a", {"cpus": 18})], {"a": 0.5, "b": 0.5}),
        ({"b": ENDLESS}, {}, [Quota("a", {"cpus": 18})], {"a": 0, "b": 1}),
        (
            {"e/x": ENDLESS, "e/y": ("cpus:1", 9), "o": ENDLESS},
            {},
            [],
            {"e": 0.5, "e/x": 0.4, "e/y": 0.1, "o": 0.5},
        ),
        (
            {"e/x": ENDLESS, "e/y": ENDLESS, "o": ENDLESS},
            {"e/x": 2},
            [Quota("e", limits={"cpus": 27})],
            {"e": 0.3, "e/x": 0.2, "e/y": 0.1, "o": 0.7},
        ),
        ({"e": ENDLESS, "e/x": ENDLESS}, {"e": 3}, [], {"e": 1, "e/x": 0.5}),
        # The example of the paper on dominant resource fairness.
        ({"a": ("cpus:1;mem:4", 200), "b": ("cpus:3;mem:1", 200)}, {}, [], {"a": 2 / 3, "b": 2 / 3}),
        # Those who need none of what has run out go on.
        (
            {"e/x": ("mem:1", 400), "e/y": ENDLESS, "o": ("mem:1", 400)},
            {},
            [],
            {"e": 1, "e/x": 0.5, "e/y": 1, "o": 0.5},
        ),
    ],
)
async def test_the_tree_is_filled_like_water(cluster, demands, weights, quotas, expected):
    await cluster.add_agents(9, "cpus:10;mem:20")
    await cluster.client.set_weights(weights)
    await cluster.client.call(SetQuotas(quotas))
    for role, (size, count) in demands.items():
        await submit(cluster, pod(role.replace("/", "-"), size, replicas=count), role=role)
    shares = {view.role: view.deserved_share for view in await cluster.client.roles()}
    assert {role: shares.get(role, 0) for role in expected} == pytest.approx(expected, abs=1e-6)


async def test_a_framework_wants_everything_until_it_declines_its_size_or_is_suppressed(cluster):
    async def deserved():
        return {view.role: view.deserved_share for view in await cluster.client.roles()}["tasks"]

    await cluster.add_agents(2)
    framework = await cluster.add_framework("f", "tasks")
    await cluster.settle()
    await submit(cluster, pod("p", replicas=20), role="pods")
    assert await deserved() == 0.5
    await framework.decline()
    assert await deserved() == 0
    await framework.revive()
    assert await deserved() == 0.5
    await framework.suppress()
    assert await deserved() == 0
