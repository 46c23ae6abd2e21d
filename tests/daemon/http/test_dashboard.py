"""The page in a real Chromium, against a real daemon."""

import re
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest
import trio
from playwright.sync_api import expect, sync_playwright

from apportion.agents import ServiceFramework
from apportion.allocator.testing import paused_cluster
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import Pod, SubmitPods
from apportion.proto.resources import Resources
from support.processes import daemon

expect.set_options(timeout=45_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("needs chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test if a script fails, or if the page tries something that its policy forbids."""
    faults = []
    with browser.new_context(viewport={"width": 1400, "height": 1000}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
        yield page
    assert faults == []


@contextmanager
def cluster_in_a_thread(**settings):
    """Playwright has no Trio API. So the cluster gains `do(async_function, ...)`, and a `url`."""
    started, stop = Future(), trio.Event()

    async def run():
        async with paused_cluster(port=0, order="id", **settings) as cluster:
            started.set_result((cluster, trio.lowlevel.current_trio_token()))
            await stop.wait()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(trio.run, run)
        running.add_done_callback(lambda _: started.done() or started.set_exception(running.exception()))
        cluster, token = started.result()
        cluster.url = f"http://{cluster.daemon.http}/"
        cluster.do = lambda call, *args, **kwargs: trio.from_thread.run(
            partial(call, *args, **kwargs), trio_token=token
        )
        try:
            yield cluster
        finally:
            token.run_sync_soon(stop.set)
        running.result()


@pytest.fixture
def cluster():
    with cluster_in_a_thread() as started:
        yield started


def rows(page, section):
    return page.locator(f"#{section} tbody tr")


def tile(page, title):
    return page.locator(".tile", has=page.get_by_role("heading", name=title))


def first_square(page):
    return page.evaluate(
        "[...document.querySelector('canvas').getContext('2d').getImageData(9, 9, 1, 1).data]"
    )


def test_an_empty_cluster_says_how_to_fill_it_and_fills_without_a_reload(page, cluster):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(cluster.url)
    expect(page.locator("#status")).to_have_text("Live")
    expect(page.locator("#agents")).to_contain_text("Start simulated ones with apportion agents")
    expect(page.locator("#frameworks")).to_contain_text(f"Point a Mesos framework at {cluster.daemon.http}")
    expect(page.locator("#cycles")).to_contain_text("No cycles yet")
    expect(tile(page, "Pods")).to_have_count(0)

    cluster.do(cluster.add_agents, 3, "cpus:4;mem:4096")
    cluster.do(cluster.client.call, SubmitPods([Pod("p", Resources.parse("cpus:3;mem:512"), replicas=5)]))
    cluster.do(cluster.advance, 1)
    expect(tile(page, "Pods")).to_have_text("Pods running" + "3" + "2 pending")
    expect(page.locator("#meters")).to_have_text("CPUs75%9 of 12" + "Memory12.5%1.5 GiB of 12 GiB")
    expect(page.locator("#agents-count")).to_contain_text("3 agents")
    expect(page.locator("#cycle-figures")).to_contain_text("median")
    assert all(url.startswith(cluster.url) for url in requested)


def test_roles_form_a_tree_with_shares_and_quota(page, cluster):
    cluster.do(cluster.add_agents, 10, "cpus:1;mem:1024")
    cluster.do(cluster.client.set_weights, {"eng": 3})
    cluster.do(cluster.client.set_quota, "eng-ops", guarantees="cpus:1", limits="cpus:2")
    cluster.do(cluster.simulate, ServiceFramework("site", "eng/web", tasks=5))
    cluster.do(cluster.simulate, ServiceFramework("backup", "eng-ops", tasks=9))
    cluster.do(cluster.advance, 10)
    page.goto(cluster.url)
    expect(rows(page, "roles").locator("td:first-child")).to_have_text(["eng", "web", "eng-ops"])
    expect(rows(page, "roles").first.locator("td")).to_have_text(
        ["eng", "3", "50%", "", "75%", "\N{EN DASH}"]
    )
    expect(rows(page, "roles").last.locator(".quota")).to_have_text("CPUs 2" + "guarantee 1, limit 2")

    page.get_by_label("Roles under eng").click()
    expect(rows(page, "roles")).to_have_count(2)
    page.get_by_label("Filter roles").fill("WEB")
    expect(rows(page, "roles").locator("td:first-child")).to_have_text(["eng/web"])


def test_why_explains_and_the_step_button_moves_the_clock(page, cluster):
    cluster.do(cluster.add_agents, 3)
    picky = cluster.do(cluster.add_framework, "picky", "eng")
    cluster.do(cluster.settle)
    cluster.do(picky.decline, None, 30)
    page.goto(cluster.url)
    page.get_by_role("button", name="why?").click()
    expect(page.locator("#why-answer")).to_contain_text(re.compile("In role eng.*3 agents.*ends in 30 s"))
    page.get_by_role("button", name="Close").click()

    page.get_by_role("button", name="Step").click()
    expect(page.locator("#clock")).to_have_text("Manual clock at 1 s")
    page.get_by_label("Seconds to step").fill("1e15")
    page.get_by_role("button", name="Step").click()
    expect(page.locator("#step-trouble")).to_contain_text("The step failed")
    page.get_by_label("Seconds to step").fill("30.5")
    page.get_by_role("button", name="Step").click()
    expect(page.locator("#clock")).to_have_text("Manual clock at 31.5 s")
    expect(page.locator("#step-trouble")).to_be_hidden()
    expect(tile(page, "Offers").locator("b")).to_have_text("3")


def test_the_heat_map_shows_use_in_both_themes_with_details_on_demand(page, cluster):
    cluster.do(cluster.add_agents, 2, "cpus:4;mem:4096", attributes={"rack": "r1"})
    page.goto(cluster.url)
    canvas, corner = page.locator("canvas"), {"x": 9, "y": 9}
    canvas.hover(position=corner)
    expect(page.locator("#tip")).to_have_text("agent-00000" + "0% used")
    idle = first_square(page)

    framework = cluster.do(cluster.add_framework, "one")
    cluster.do(cluster.settle)
    cluster.do(framework.launch, framework.offers[0], "cpus:4;mem:1024")
    cluster.do(cluster.add_agents, 1)
    expect(page.locator("#agents-count")).to_contain_text("3 agents")
    full = first_square(page)
    assert sum(full) < sum(idle)

    canvas.click(position=corner)
    expect(page.locator("#agent")).to_contain_text(re.compile("agent-00000.*1 task.*4 of 4.*rack:r1"))
    page.emulate_media(color_scheme="dark")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#agent")).to_contain_text(re.compile("agent-00001.*0 tasks · 1 offer"))
    assert sum(first_square(page)) > sum(full)

    cluster.do(cluster.client.remove_agent, "agent-00001")
    expect(page.locator("#agent")).to_contain_text("This agent has left")


def test_long_lists_are_paged_searched_and_sorted(page, cluster):
    async def populate():
        await cluster.add_agents(2600)
        await cluster.add_agents(20, attributes={"rack": "R7"})
        await cluster.client.drain_agent("agent-02610")
        for number in range(1010):
            await cluster.add_framework(f"job-{number}", f"team{number % 2}/unit{number % 50}")

    cluster.do(populate)
    page.goto(cluster.url)
    expect(page.locator("#agents-count")).to_contain_text("2,620 agents")
    search = page.get_by_label("Search agents")
    search.fill("rack:r7")
    expect(page.locator("#agents-count")).to_have_text("20 of 2,620 agents")
    page.get_by_role("button", name="agent-02601").click()
    expect(page.locator("#agent h3")).to_have_text("agent-02601")
    search.fill("drained R7")
    expect(page.locator("#agent h3")).to_have_text("agent-02610")
    search.fill("nowhere")
    expect(page.locator("#agents")).to_contain_text("No agent matches")

    expect(rows(page, "roles")).to_have_count(2)
    page.get_by_label("Roles under team1").click()
    expect(page.locator("#roles .pager")).to_contain_text("15 of 27")

    first = rows(page, "frameworks").first.locator("td").first
    expect(page.locator("#frameworks .pager")).to_contain_text("15 of 1,010")
    page.locator("#frameworks").get_by_role("button", name="Next").click()
    expect(first).to_have_text("job-15")
    page.get_by_role("button", name="Name").click()
    expect(first).to_have_text("job-1009")
    page.get_by_label("Filter frameworks").fill("job-777")
    expect(rows(page, "frameworks")).to_have_count(1)


def test_markup_in_any_name_is_shown_as_text(page, cluster):
    script, tag = "<script>document.title='run'</script>", "<img/src=x/onerror=alert(1)>"
    agent = AgentSpec(script, Resources.parse("cpus:1;constructor:2"), tag, {tag: script})
    cluster.do(cluster.register, [agent])
    cluster.do(cluster.add_framework, script, tag)
    cluster.do(cluster.settle)
    page.goto(cluster.url)
    expect(rows(page, "frameworks")).to_contain_text(script + tag)
    expect(page.locator("#meters")).to_contain_text("constructor0%0 of 2")
    page.get_by_label("Search agents").fill("<img")
    expect(page.locator("#agent")).to_contain_text(f"{tag}:{script}")
    page.get_by_role("button", name="why?").click()
    expect(page.locator("#why-title")).to_contain_text(script)
    expect(page.locator("#why-answer")).to_contain_text(tag)
    expect(page.locator("body script, main img, dialog img")).to_have_count(0)
    expect(page).to_have_title("Apportion")


def test_a_hidden_page_asks_for_nothing(page, cluster):
    page.clock.install()
    page.goto(cluster.url)
    expect(page.locator("#status")).to_have_text("Live")
    page.evaluate("""() => {
        const original = fetch;
        window.asked = 0;
        window.fetch = (...request) => (window.asked++, original(...request));
        window.hide = (value) => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        };
        hide(true);
    }""")
    cluster.do(cluster.add_agents, 2)
    page.clock.run_for(600_000)
    assert page.evaluate("asked") == 0
    page.evaluate("hide(false)")
    expect(tile(page, "Agents").locator("b")).to_have_text("2")


def test_it_says_when_the_daemon_is_gone_and_recovers(page):
    with daemon() as served:
        page.goto(f"http://{served.http}/")
        expect(page.locator("#clock")).to_have_text("A cycle every 1 s")
        expect(page.get_by_role("button", name="Step")).to_be_hidden()
        page.context.set_offline(True)
        expect(page.locator("#status")).to_have_text("Unreachable")
        page.context.set_offline(False)
        expect(page.locator("#trouble")).to_be_hidden()
    expect(page.locator("#trouble")).to_contain_text("The daemon is not answering")
    expect(page).to_have_title("Unreachable · Apportion")


def test_it_works_for_an_operator_who_signs_in(page, tmp_path):
    credentials = tmp_path / "credentials.toml"
    credentials.write_text(
        "".join(f'[principals.{who}]\nsecret = "s3cret"\nmay = ["{who}"]\n' for who in ("operator", "agent"))
    )
    credentials.chmod(0o600)
    with cluster_in_a_thread(credentials=credentials) as cluster:
        assert page.request.get(cluster.url).status == 401
        assert page.request.get(cluster.url + "dashboard/roles").status == 401
        page.goto(f"http://operator:s3cret@{cluster.daemon.http}/")
        page.get_by_role("button", name="Step").click()
        expect(page.locator("#clock")).to_have_text("Manual clock at 1 s")

        with page.context.browser.new_page(
            http_credentials={"username": "agent", "password": "s3cret"}
        ) as other:
            other.goto(cluster.url)
            expect(other.locator("#trouble")).to_contain_text("may not act as operator")
