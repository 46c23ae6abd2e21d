"""The page in a real Chromium, against a real daemon."""

import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from apportion.agents import ServiceFramework
from apportion.allocator.cli.common import output
from apportion.allocator.testing import sync_cluster
from apportion.bench.ports import reserved_port
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.external import CompareChoice
from apportion.proto.messages.pods import Pod, SubmitPods
from apportion.proto.resources import Resources
from support.etcd import etcd_cluster
from support.processes import background, daemon, run
from support.workers import machines

pytestmark = pytest.mark.slow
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


@pytest.fixture
def cluster(request):
    marker = request.node.get_closest_marker("cluster")
    with sync_cluster(port=0, order="id", **(marker.kwargs if marker else {})) as started:
        yield started


def url(cluster):
    return f"http://{cluster.daemon.http}/"


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def pod(name, resources, **more):
    return Pod(name, Resources.parse(resources), **more)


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
    page.goto(url(cluster))
    expect(page.locator("#status")).to_have_text("Live")
    expect(page.locator("#agents")).to_contain_text("Start simulated ones with apportion agents")
    expect(page.locator("#frameworks")).to_contain_text(f"Point a Mesos framework at {cluster.daemon.http}")
    expect(page.locator("#cycles")).to_contain_text("No cycles yet")
    expect(tile(page, "Pods")).to_have_count(0)

    cluster.add_agents(3, "cpus:4;mem:4096")
    cluster.client.call(SubmitPods([Pod("p", Resources.parse("cpus:3;mem:512"), replicas=5)]))
    cluster.advance(1)
    expect(tile(page, "Pods")).to_have_text("Pods running" + "3" + "2 pending")
    expect(page.locator("#meters")).to_have_text(
        "CPUs75.0% used9 of 12" + "Memory12.5% used1.5 GiB of 12 GiB"
    )
    expect(page.locator("#agents-count")).to_contain_text("3 agents")
    expect(page.locator("#cycle-figures")).to_contain_text("median")
    assert all(each.startswith(url(cluster)) for each in requested)


def test_roles_form_a_tree_with_shares_and_quota(page, cluster):
    cluster.add_agents(10, "cpus:1;mem:1024")
    cluster.client.set_weights({"eng": 3})
    cluster.client.set_quota("eng-ops", guarantees="cpus:1", limits="cpus:2")
    cluster.simulate(ServiceFramework("site", "eng/web", tasks=5))
    cluster.simulate(ServiceFramework("backup", "eng-ops", tasks=9))
    cluster.advance(10)
    page.goto(url(cluster))
    expect(rows(page, "roles").locator("td:first-child")).to_have_text(["eng", "web", "eng-ops"])
    expect(rows(page, "roles").first.locator("td")).to_have_text(
        ["eng", "3", "50.0%", "", re.compile("%"), "75.0%", "0", "\N{EN DASH}", "why?"]
    )
    expect(rows(page, "roles").last.locator(".quota")).to_have_text(
        "CPUs 2 of 2" + "limit binds" + "guarantee 1"
    )

    button(page, "Deserved").click()
    button(page, "Weight").click()
    button(page, "Weight").click()
    expect(rows(page, "roles").locator("td:first-child")).to_have_text(["eng-ops", "eng", "web"])
    button(rows(page, "roles").first, "why?").click()
    expect(page.locator("#why-answer")).to_contain_text("eng-ops is at its limit: cpus 2 of 2")
    page.keyboard.press("Escape")

    page.get_by_label("Roles under eng").click()
    expect(rows(page, "roles")).to_have_count(2)
    page.get_by_label("Filter roles").fill("WEB")
    expect(rows(page, "roles").locator("td:first-child")).to_have_text(["eng/web"])


def test_why_explains_and_the_step_button_moves_the_clock(page, cluster):
    cluster.add_agents(3)
    picky = cluster.add_framework("picky", "eng")
    cluster.settle()
    picky.decline(None, 30)
    page.goto(url(cluster))
    button(page.locator("#frameworks"), "why?").click()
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
    cluster.add_agents(2, "cpus:4;mem:4096", attributes={"rack": "r1"})
    page.goto(url(cluster))
    canvas, corner = page.locator("canvas"), {"x": 9, "y": 9}
    canvas.hover(position=corner)
    expect(page.locator("#tip")).to_have_text("agent-00000" + "0% used")
    idle = first_square(page)

    framework = cluster.add_framework("one")
    cluster.settle()
    framework.launch(framework.offers[0], "cpus:4;mem:1024")
    cluster.add_agents(1)
    expect(page.locator("#agents-count")).to_contain_text("3 agents")
    full = first_square(page)
    assert sum(full) < sum(idle)

    canvas.click(position=corner)
    expect(page.locator("#agent")).to_contain_text(re.compile("agent-00000.*1 task.*4 of 4.*rack:r1"))
    page.emulate_media(color_scheme="dark")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#agent")).to_contain_text(re.compile("agent-00001.*0 tasks1 offer"))
    assert sum(first_square(page)) > sum(full)

    cluster.client.remove_agent("agent-00001")
    expect(page.locator("#agent")).to_contain_text("This agent has left")


def test_long_lists_are_paged_searched_and_sorted(page, cluster):
    cluster.add_agents(2600)
    cluster.add_agents(20, attributes={"rack": "R7"})
    cluster.client.drain_agent("agent-02610")
    for number in range(260):
        cluster.add_framework(f"job-{number}", f"team{number % 2}/unit{number % 50}")
    page.goto(url(cluster))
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
    expect(page.locator("#frameworks .pager")).to_contain_text("15 of 260")
    page.locator("#frameworks").get_by_role("button", name="Next").click()
    expect(first).to_have_text("job-15")
    page.get_by_role("button", name="Name", exact=True).click()
    expect(first).to_have_text("job-259")
    page.get_by_label("Filter frameworks").fill("job-177")
    expect(rows(page, "frameworks")).to_have_count(1)


def test_markup_in_any_name_is_shown_as_text(page, cluster):
    script, tag = "<script>document.title='run'</script>", "<img/src=x/onerror=alert(1)>"
    agent = AgentSpec(script, Resources.parse("cpus:1;constructor:2"), tag, {tag: script})
    cluster.register([agent])
    cluster.add_framework(script, tag)
    cluster.settle()
    page.goto(url(cluster))
    expect(rows(page, "frameworks")).to_contain_text(script + tag)
    expect(page.locator("#meters")).to_contain_text("constructor0.0% used0 of 2, and 2 on offer")
    page.get_by_label("Search agents").fill("<img")
    expect(page.locator("#agent")).to_contain_text(f"{tag}:{script}")
    button(page.locator("#frameworks"), "why?").click()
    expect(page.locator("#why-title")).to_contain_text(script)
    expect(page.locator("#why-answer")).to_contain_text(tag)
    expect(page.locator("body script, main img, dialog img")).to_have_count(0)
    expect(page).to_have_title("Apportion")


def test_a_hidden_page_asks_for_nothing(page, cluster):
    page.clock.install()
    page.goto(url(cluster))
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
    cluster.add_agents(2)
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
    with sync_cluster(port=0, credentials=credentials) as cluster:
        assert page.request.get(url(cluster)).status == 401
        assert page.request.get(url(cluster) + "dashboard/roles").status == 401
        page.goto(f"http://operator:s3cret@{cluster.daemon.http}/")
        page.get_by_role("button", name="Step").click()
        expect(page.locator("#clock")).to_have_text("Manual clock at 1 s")

        with page.context.browser.new_page(
            http_credentials={"username": "agent", "password": "s3cret"}
        ) as other:
            other.goto(url(cluster))
            expect(other.locator("#trouble")).to_contain_text("may not act as operator")
            with other.expect_response(url(cluster)) as asked_again:
                button(other, "Sign in again").click()
            assert asked_again.value.headers["www-authenticate"].startswith("Basic")


def test_a_count_of_pods_leads_to_the_pods_and_to_why_they_wait(page, cluster):
    cluster.add_agents(2, "cpus:4;mem:4096")
    pods = [
        pod("web", "cpus:0.1", replicas=20),
        pod("huge", "cpus:64"),
        pod("train", "cpus:3", gang="job", replicas=3),
    ]
    cluster.client.call(SubmitPods(pods, "eng"))
    cluster.advance(1)
    page.goto(url(cluster))
    button(tile(page, "Pods"), "20").click()
    expect(rows(page, "work")).to_have_count(15)
    button(page.locator("#work"), "Next").click()
    expect(rows(page, "work")).to_have_count(5)

    button(page, "4 pending").click()
    expect(rows(page, "work")).to_have_count(4)
    huge = rows(page, "work").first
    expect(huge).to_contain_text(re.compile("default/huge.*eng.*pending.*CPUs.64.*not known"))
    expect(huge.locator("[data-title=Reason]")).not_to_be_empty()
    button(huge, "why?").click()
    expect(page.locator("#why-answer")).to_contain_text(re.compile("It is pending.*2 agents"))
    page.keyboard.press("Escape")

    button(page, "Gangs").click()
    expect(rows(page, "work")).to_have_text([re.compile("default/job.*eng.*pending.*3 pending")])
    button(page.locator("#gangs"), "3 pending").click()
    expect(rows(page, "work")).to_have_text([re.compile("in gang job")] * 3)


def test_an_agent_shows_what_runs_on_it_and_is_found_by_that(page, cluster):
    cluster.add_agents(3, "cpus:4;mem:4096")
    spark = cluster.add_framework("spark", "data")
    cluster.settle()
    task = spark.launch(spark.offers[1], "cpus:1;mem:64", "serve")
    spark.suppress()
    spark.decline(None, 0)
    cluster.client.call(
        SubmitPods(
            [pod("notebook", "cpus:1", node_selector={"kubernetes.io/hostname": "agent-00002"})], "lab"
        )
    )
    cluster.advance(1)
    page.goto(url(cluster))
    search = page.get_by_label("Search agents")
    for words, agent in [("SPARK", 1), ("pod:notebook", 2), (f"task:{task}", 1), ("role:lab active", 2)]:
        search.fill(words)
        expect(page.locator("#agent h3")).to_have_text(f"agent-0000{agent}")
    expect(page.locator(".tenants")).to_contain_text("default/notebook running" + "a pod in lab: CPUs 1")

    button(rows(page, "frameworks").locator("[data-title=Tasks]"), "1").click()
    expect(rows(page, "work")).to_have_text([re.compile(f"{task}.*spark.*data.*running.*agent-00001")])
    button(page.locator("#work"), "agent-00001").click()
    expect(page.locator(".tenants")).to_contain_text(f"{task} running" + "spark in data")
    cluster.fail_task(task, message="out of cheese")
    button(page, "1 failed").click()
    expect(rows(page, "work")).to_contain_text(["out of cheese"])


@pytest.mark.cluster(agent_timeout=10)
def test_each_state_in_a_tile_finds_that_many_and_a_pair_matches_exactly(page, cluster):
    cpu = Resources.parse("cpus:1")
    tags = {"pool": "interactive", "state": "connected"}
    cluster.register(
        [AgentSpec(f"n{n}", cpu, "", {"rack": f"r{n}"}, tags, cordoned=n == 50) for n in range(100)]
    )
    cluster.partition("n0")
    cluster.advance(11)
    for number in (1, 2):
        cluster.partition(f"n{number}")
    for number in (2, 3, 4):
        cluster.client.deactivate_agent(f"n{number}")
    cluster.client.drain_agent("n5")
    for name in ("disconnected-by-name", "other"):
        cluster.add_framework(name, suppressed_roles=("*",))
    page.goto(url(cluster))
    for words in ("94 active", "3 deactivated", "2 disconnected", "1 unreachable"):
        button(tile(page, "Agents"), words).click()
        expect(page.locator("#agents-count")).to_have_text(f"{words.split()[0]} of 100 agents")
    expect(page.locator("#agent")).to_contain_text("n0" + "unreachable" + "timed out")
    for words, found in (("connected", 97), ("rack:r7", 1), ("r7", 11)):
        page.get_by_label("Search agents").fill(words)
        expect(page.locator("#agents-count")).to_have_text(f"{found} of 100 agents")
    page.get_by_label("Filter frameworks").fill("disconnected")
    expect(page.locator("#frameworks")).to_contain_text("No framework matches")


def test_panels_show_their_age_during_a_pause_and_catch_up_after_it(page):
    with daemon() as served, background("framework", "hoarder", "--master", served.wire) as hoarder:
        hoarder.wait_for("subscribed")
        page.clock.install()
        page.goto(f"http://{served.http}/")
        page.get_by_label("Search agents").fill("active")
        expect(rows(page, "frameworks")).to_have_count(1)
        served.process.send_signal(signal.SIGSTOP)
        try:
            page.clock.run_for(5000)
            expect(page.locator("#status")).to_have_text("Waiting")
            expect(page.locator("main .age:visible")).to_have_text([re.compile(r"\d s old")] * 5)
        finally:
            served.process.send_signal(signal.SIGCONT)
        # The loads that spanned the pause must not earn the longest rest, which `expect` would not wait out.
        hoarder.process.terminate()
        assert hoarder.finish() == 0
        expect(page.locator("#frameworks")).to_contain_text("No frameworks yet")


def test_the_limit_that_binds_comes_first_wherever_it_stands(page, cluster):
    cluster.add_agents(2, "cpus:8;mem:8192;disk:100;a:9;slots:9")
    cluster.client.set_quota("eng", limits="cpus:16;mem:9000;disk:200;gpus:1;a:18;slots:2")
    cluster.simulate(ServiceFramework("site", "eng/web", resources="cpus:1;mem:32;slots:1"))
    cluster.advance(5)
    page.goto(url(cluster))
    eng, web = rows(page, "roles").first, rows(page, "roles").last
    expect(eng.locator(".quota").first).to_have_text("slots 2 of 2" + "limit binds")
    expect(web.locator(".quota").first).to_have_text("slots 2 of 2" + "limit of eng binds")
    eng.get_by_text("and 2 more").click()
    expect(eng.locator(".quota:visible")).to_have_count(6)


@pytest.mark.cluster(framework_patience=5)
def test_a_real_mesos_client_is_seen_to_be_held_by_a_limit(page, cluster, mesos_clients):
    cluster.add_agents(4, "cpus:4;mem:4096")
    cluster.client.set_quota("eng", limits="cpus:10")
    program = Path(__file__).parents[1] / "programs/greedy.py"
    with subprocess.Popen([mesos_clients / "bin/python", "-B", program, cluster.daemon.http]) as client:
        try:
            cluster.wait_for_framework("greedy", timeout=60)
            cluster.advance(3)
            page.goto(url(cluster))
            expect(rows(page, "roles").locator(".binds")).to_contain_text(re.compile("CPUs (8|10) of 10"))
            button(page.locator("#frameworks"), "why?").click()
            expect(page.locator("#why .notice")).to_contain_text(re.compile("eng .* cpus (8|10) of 10"))
        finally:
            client.kill()


def test_after_a_restart_nothing_is_called_never_and_a_failed_step_is_forgotten(page, cluster):
    cluster.add_agents(1, "cpus:1;mem:128")
    cluster.simulate(ServiceFramework("busy", tasks=1))
    cluster.advance(2)
    page.goto(url(cluster))
    page.get_by_label("Seconds to step").fill("1e15")
    button(page, "Step").click()
    expect(page.locator("#step-trouble")).to_be_visible()
    cluster.restart()
    cluster.add_framework("newcomer")
    expect(page.locator("#step-trouble")).to_be_hidden()
    expect(rows(page, "frameworks").locator("[data-title='Last offer']")).to_have_text(
        ["none since the restart", "never"]
    )
    button(rows(page, "frameworks").first, "why?").click()
    expect(page.locator("#why-answer")).to_contain_text("None since the restart")


def test_what_is_on_offer_is_given_in_figures_and_listed(page, cluster):
    cluster.add_agents(20, "cpus:4;mem:1024")
    cluster.add_framework("hoarder")
    cluster.settle()
    page.goto(url(cluster))
    expect(page.locator(".meter").first).to_have_text("CPUs" + "0.0% used" + "0 of 80, and 80 on offer")
    button(tile(page, "Offers"), "20").click()
    expect(rows(page, "work")).to_have_text([re.compile("hoarder.*CPUs.4")] * 15)
    button(page.locator("#work"), "Next").click()
    expect(rows(page, "work")).to_have_count(5)


def test_the_focus_stays_with_its_row_when_the_table_reorders(page, cluster):
    cluster.add_agents(20, "cpus:1;mem:64")
    for number in range(20):
        cluster.add_framework(f"job-{number}", suppressed_roles=("*",))
    page.goto(url(cluster))
    button(page.locator("#frameworks"), "Share").click()
    button(rows(page, "frameworks").filter(has_text="job-12"), "why?").focus()
    for number in range(15):
        cluster.add_framework(f"busy-{number}")
    cluster.advance(1)
    expect(rows(page, "frameworks").first).to_contain_text("busy")
    page.keyboard.press("Enter")
    expect(page.locator("#why-title")).to_contain_text("job-12")


@pytest.mark.parametrize("width", [360, 1280])
def test_long_names_and_every_figure_are_in_view(page, cluster, width):
    long = "gke-production-cluster-default-pool-highmem-8f3a9c1e"
    labels = {"node.kubernetes.io/instance-type-and-purchase-option": "n2-highmem-32-spot"}
    cluster.add_agents(2, "cpus:4;mem:4096", prefix=long, labels=labels)
    cluster.client.set_quota(long, limits="cpus:2")
    for number in range(2):
        cluster.simulate(ServiceFramework(f"{long}-{number}", f"{long}/unit-{number}"))
    cluster.client.call(SubmitPods([pod(long, "cpus:3", replicas=3)], "lab"))
    cluster.advance(3)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(url(cluster))
    page.get_by_label("Search agents").fill(long)
    page.locator("#matches button").last.click()
    expect(page.locator(".tags")).to_contain_text("spot")
    expect(rows(page, "work").first).to_contain_text(long)
    hidden = """() => [...document.querySelectorAll("main, main :not(input)")].filter((each) =>
        each.clientWidth && each.scrollWidth > each.clientWidth + 1
        || each.getBoundingClientRect().right > innerWidth
    ).map((each) => each.outerHTML.slice(0, 120))"""
    assert page.evaluate(hidden) == []


def test_figures_are_rounded_as_the_commands_round_them(page, cluster):
    shares, sizes = (
        [1 / 16, 3 / 16, 0.0015, 0.0001, 0.99995, 1],
        [0.0625, 100.5, 1152, 1023.9996, 2**40, 123456.789],
    )
    page.goto(url(cluster))
    spelt = page.evaluate(
        """async ([shares, sizes]) => {
            const { amount, percent } = await import("/dashboard/static/format.js");
            const spell = (name) => sizes.map((size) => `${name} ${amount(name, size)}`);
            return [...shares.map(percent), ...spell("cpus"), ...spell("mem")];
        }""",
        [shares, sizes],
    )
    expected = [
        *map(output.percent, shares),
        *(output.amounts({name: size}) for name in ("cpus", "mem") for size in sizes),
    ]
    assert [text.replace(",", "").replace("\xa0", " ") for text in spelt] == expected


@pytest.mark.cluster(preemption=True)
def test_nominations_and_evictions_lead_to_their_pods(page, cluster):
    cluster.add_agents(2, "cpus:4;mem:4096")
    cluster.client.call(SubmitPods([pod("small", "cpus:1", replicas=8)], "batch"))
    cluster.advance(1)
    cluster.client.call(SubmitPods([pod("large", "cpus:4")], "research"))
    cluster.advance(120)
    page.goto(url(cluster))
    button(tile(page, "Nominations"), "4 evictions").click()
    expect(rows(page, "work")).to_have_text([re.compile("small.*pending.*1 eviction")] * 4)
    expect(rows(page, "roles").locator("[data-title=Deserved]")).to_have_text(["50.0%"] * 2)


def test_a_nominated_pod_shows_its_room_and_when_it_is_expected(page, cluster):
    cluster.add_agents(1, "cpus:4;mem:4096")
    cluster.client.call(SubmitPods([pod("small", "cpus:1", max_runtime=600)], "batch"))
    cluster.advance(1)
    cluster.client.call(SubmitPods([pod("large", "cpus:4")], "research"))
    cluster.advance(60)
    page.goto(url(cluster))
    button(tile(page, "Nominations"), "1").click()
    expect(rows(page, "work")).to_have_text([re.compile(r"large.*nominated.*kept on agent-00000.*in \d min")])


def test_the_shadow_modes_differences_are_listed_once_there_are_any(page, cluster):
    cluster.register(
        [
            AgentSpec(name, Resources.parse(f"cpus:{cpus};mem:4096"), external=True)
            for name, cpus in (("tiny", 1), ("roomy", 8))
        ]
    )
    page.goto(url(cluster))
    expect(page.locator("#status")).to_have_text("Live")
    expect(page.locator("#shadow")).to_be_hidden()
    for name, node in (("agreed", "roomy"), ("disputed", "tiny")):
        cluster.client.call(CompareChoice(pod(name, "cpus:2", external=True), "eng", node))
    expect(page.locator("#shadow")).to_contain_text("1 of 2 choices differed")
    expect(rows(page, "shadow")).to_have_text([re.compile("default/disputed.*eng.*tiny.*roomy")])


def test_a_jobs_output_is_shown_as_text(browser, tmp_path):
    with machines(tmp_path) as real:
        real.start_worker("one").wait_for("registered")
        done = run("run", *real.signed_in(), "--", "sh", "-c", "echo '<b>out</b>'; echo trouble >&2")
        assert done.returncode == 0, done.stderr
        admin = {"username": "admin", "password": real.secret("admin")}
        with browser.new_page(http_credentials=admin, ignore_https_errors=True) as page:
            page.goto(f"https://{real.daemon.http}/")
            button(page, "1 finished").last.click()
            button(page.locator("#work"), "logs").click()
            expect(page.locator("#logs pre")).to_have_text(["<b>out</b>", "trouble"])


def test_through_a_failover_it_says_so_and_leads_to_the_new_leader(page):
    with etcd_cluster() as etcd, reserved_port() as port, daemon(state=etcd.url(), port=port) as first:
        first.wait_for("leading")
        assert run("weight", "eng", 3, "--master", first.wire).returncode == 0
        with daemon(state=etcd.url()) as second:
            page.goto(f"http://{second.http}/")
            expect(page).to_have_url(f"http://{first.http}/")
            expect(rows(page, "roles")).to_contain_text(["eng3"])
            first.process.kill()
            expect(page.locator("#status")).to_have_text("Unreachable")
            second.wait_for("leading")
            with daemon(state=etcd.url(), port=port):
                button(page, "Go to the leader").click()
                expect(page).to_have_url(f"http://{second.http}/")
                expect(page.locator("#status")).to_have_text("Live")
                expect(rows(page, "roles")).to_contain_text(["eng3"])
