"""What the page is served, without a browser."""

import httpx
import pytest

from apportion.proto.messages.agents import AgentSpec, Taint
from apportion.proto.messages.pods import Pod, SubmitPods
from apportion.proto.resources import Resources

pytestmark = pytest.mark.cluster(port=0)


@pytest.fixture
async def http(cluster):
    address = f"http://{cluster.daemon.http}"
    async with httpx.AsyncClient(base_url=address, trust_env=False, verify=False, timeout=60) as client:
        yield client


async def test_the_page_may_load_and_run_only_its_own_files(http):
    policy = (await http.get("/")).raise_for_status().headers["content-security-policy"]
    sources = dict(directive.split(" ", 1) for directive in policy.split("; "))
    assert sources["default-src"] == "'none'"
    assert {sources[name] for name in sources if name.endswith("-src")} == {"'none'", "'self'"}


@pytest.mark.parametrize("name", ["nothing.js", "..%2Ffeeds.py", "%2e%2e", "%00.js"])
async def test_only_the_pages_files_are_served(http, name):
    assert (await http.get(f"/dashboard/static/{name}")).status_code == 404


async def test_an_agent_is_found_by_exactly_its_id(cluster, http):
    ids = ["a", "a ", "a!", "aa", "a\U0001f600", "b", "ab/c?d&e", "日本"]
    await cluster.register([AgentSpec(each, Resources.parse("cpus:1")) for each in ids])
    for each in ids:
        assert (await http.get("/dashboard/agent", params={"id": each})).json()["id"] == each
    for unknown in ("A", "ab", "龍"):
        assert (await http.get("/dashboard/agent", params={"id": unknown})).status_code == 404


@pytest.mark.parametrize(
    ("words", "found"),
    [
        *[("active", ["a"]), ("inactive", ["b"]), ("connected", ["a", "b"]), ("HOST-b", ["b"]), ("3.0", [])],
        *[
            ("rack:3 zone=east", ["a"]),
            ("zone:EAST", ["a"]),
            ("zone=eas", []),
            ("one=east", []),
            ("zone:", ["a"]),
        ],
        *[
            ('note:"two words"', ["b"]),
            ("gpu=yes", ["b"]),
            ("gpu=yes:NoSchedule", ["b"]),
            ("noschedule", ["b"]),
        ],
    ],
)
async def test_a_search_needs_every_word(cluster, http, words, found):
    cpu = Resources.parse("cpus:1")
    await cluster.register(
        [
            AgentSpec("a", cpu, "", {"rack": 3.0}, {"zone": "east"}),
            AgentSpec(
                "b",
                cpu,
                "host-B",
                {"rack": 3.0, "note": "two words"},
                {},
                (Taint("gpu", "NoSchedule", "yes"),),
            ),
        ]
    )
    await cluster.client.deactivate_agent("b")
    assert (await http.get("/dashboard/search", params={"words": words})).json()["ids"] == found


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("agent", "agent id is empty"),
        ("agent?id=%00", "control character"),
        ("search?words=" + "x" * 600, "longer than the limit"),
        ("pods?after=x", "where a page ended"),
        ("why?framework=nobody", "no framework 'nobody'"),
    ],
)
async def test_a_bad_question_is_refused_with_its_cause(http, query, cause):
    response = await http.get(f"/dashboard/{query}")
    assert response.is_client_error
    assert cause in response.text


@pytest.mark.parametrize(
    ("words", "count"),
    [
        ("", 200),
        ("state:pending", 100),
        ("running agent:a", 100),
        ("AGENT:A", 100),
        ("role:en", 0),
        ("p-19", 11),
    ],
)
async def test_the_pages_of_a_search_hold_each_match_once(cluster, http, words, count):
    await cluster.register([AgentSpec("a", Resources.parse("cpus:100"))])
    await cluster.client.call(SubmitPods([Pod("p", Resources.parse("cpus:1"), replicas=200)], "eng/web"))
    await cluster.advance(1)
    ids, after = [], ""
    while after is not None:
        page = (await http.get("/dashboard/pods", params={"words": words, "after": after})).json()
        ids, after = ids + [row["id"] for row in page["rows"]], page["next"]
    assert len(ids) == len(set(ids)) == count
