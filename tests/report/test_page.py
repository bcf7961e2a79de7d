"""report.html in a real Chromium."""

import re
import shlex
import shutil

import pytest

from pytest_servecheck.core.text import printable
from tests.gate.recorded import check
from tests.report import building, pictures
from tests.report.building import AWKWARD, failure, outputs, plain_report

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = [pytest.mark.browser, pytest.mark.skipif(not CHROMIUM, reason="no Chromium found")]
COLOURS = """() => [...document.querySelectorAll("h1, p, li, a, dt, small, .badge")].map((each) => {
  let behind = each;
  while (getComputedStyle(behind).backgroundColor.startsWith("rgba")) behind = behind.parentNode;
  return [getComputedStyle(each).color, getComputedStyle(behind).backgroundColor];
})"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, timeout=300_000)


@pytest.fixture(scope="module")
def tab(browser):
    context = browser.new_context(offline=True)
    context.set_default_timeout(120_000)
    tab, faults = context.new_page(), []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("request", lambda sent: sent.url.endswith("/report.html") or faults.append(sent.url))
    yield tab
    assert faults == []


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    alike = [
        check(rule="protocol.live"),
        check("not-run", rule="ops.gpu", message="It needs a GPU."),
        failure("loading.old", outcome="known"),
        check(rule="dlpack.crop", case="whole"),
    ]
    costs = {"load_seconds": 2.0, "latency_seconds": 0.004}
    old = [failure("tensors.mended"), check(rule="dlpack.crop", case="empty")]
    new = [check(rule="tensors.mended"), failure("dlpack.crop", "empty", said="Not contiguous.")]
    old += [outputs(folder, "ranker", **costs, memory_bytes=10**8)]
    new += [outputs(folder, "ranker", 1.01, **costs, memory_bytes=3 * 10**8)]
    sides = plain_report("old", *alike, *old), plain_report("new", *alike, *new)
    return building.store(folder, building.gate_report(folder, *sides))


@pytest.fixture
def page(tab, gate):
    return visit(tab, gate)


def visit(tab, folder):
    tab.goto((folder / "report.html").as_uri())
    return tab


def rows(page):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator("#grid tbody tr").evaluate_all(script)


def field(page, label):
    return page.locator(f"dialog details[open] dt:text-is('{label}') + dd").text_content()


def test_the_verdict_comes_first_and_regressions_are_on_top_in_words(page):
    title = page.inner_text("main").splitlines()[1]
    assert title == "1 of 1 models compared. BLOCKED: old to new (no change found)"
    assert rows(page) == [
        ["dlpack.crop 2 cases", "✓ passed", "↓ 1/2 regressed"],
        ["model.outputs:ranker", "✓ passed", "↓ regressed"],
        ["tensors.mended", "✕ failed", "↑ fixed"],
        ["loading.old", "! known", "! known"],
        ["ops.gpu", "○ not-run", "○ not-run"],
        ["protocol.live", "✓ passed", "✓ passed"],
    ]


def test_filters_and_search_narrow_the_matrix(page):
    def names():
        return [row[0] for row in rows(page)]

    page.fill("#search", "CONTIGUOUS dlpack")
    assert names() == ["dlpack.crop:empty"]
    page.fill("#search", "no such thing")
    assert (names(), page.inner_text("#matches")) == ([], "No check matches.")
    page.fill("#search", "")
    page.select_option("#show", "where targets differ")
    assert names() == ["dlpack.crop:empty", "model.outputs:ranker", "tensors.mended"]
    page.select_option("#area", "model")
    page.select_option("#show", "regressions")
    page.select_option("#target", label="new")
    assert rows(page) == [["model.outputs:ranker", "↓ regressed"]]


def test_the_keyboard_alone_reaches_a_cases_evidence(page):
    for key in ("/", "Tab", "Tab", "Tab", "Tab", "Enter", "End", "ArrowDown", "Enter"):
        page.keyboard.press(key)

    assert page.inner_text("#evidence-title") == "dlpack.crop on new"
    assert field(page, "Change").startswith("It passed before, and now failed with HTTP 500")
    assert (field(page, "Evidence"), field(page, "Log")) == ("POST /v2", "E1 Not contiguous.")
    assert field(page, "Repeat") == "pytest --servecheck-replay=saved.jsonCopy"
    page.keyboard.press("Escape")
    assert page.locator("#grid :focus").text_content() == "↓ regressed"


def test_drift_is_plotted_and_costs_are_of_both_sides(page):
    points = page.get_attribute(".drift polyline", "points").split()
    heights = [float(point.split(",")[1]) for point in points]

    # The error of a 1% shift on 1..2 rises evenly from half the plot's height to all of it.
    assert heights == pytest.approx([48 - 1.9 * step for step in range(21)], abs=0.3)
    assert "50 of 50" in page.inner_text(".drift")
    costs = page.locator(".costs dd").all_inner_texts()
    assert [text.replace("\N{MULTIPLICATION SIGN}", "x") for text in costs] == [
        "2 s → 2 s x1.00",
        "4 ms → 4 ms x1.00",
        "100 MB → 300 MB x3.00",
    ]


def test_a_models_view_has_its_steps_and_shows_images_and_classes(tab, tmp_path):
    page = visit(tab, building.store(tmp_path, pictures.gate_of_a_classifier(tmp_path)))

    assert page.locator(".model[open] .steps li").all_inner_texts() == [
        "resize\nthe fault begins here",
        "classify",
    ]
    assert page.locator(".requests img").evaluate("img => img.naturalWidth") == 128
    assert page.locator(".classes bdi:first-child").all_inner_texts() == ["<b>cat</b>", "dog"]
    page.set_viewport_size({"width": 360, "height": 700})
    is_within = page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.set_viewport_size({"width": 1280, "height": 720})
    assert is_within


def luminance(colour):
    parts = [int(each) / 255 for each in re.findall(r"\d+", colour)]
    linear = [v / 12.92 if v <= 0.04045 else ((v + 0.055) / 1.055) ** 2.4 for v in parts]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_the_contrast_of_wcag_aa(page, scheme):
    page.emulate_media(color_scheme=scheme)

    pairs = [tuple(map(luminance, pair)) for pair in page.evaluate(COLOURS)]

    assert min((max(pair) + 0.05) / (min(pair) + 0.05) for pair in pairs) >= 4.5
    assert (pairs[0][0] > pairs[0][1]) == (scheme == "dark")


def test_names_and_server_text_stay_text(tab, tmp_path):
    facts = {"stack": {AWKWARD: AWKWARD}, "notices": [AWKWARD]}
    old = plain_report("old", outputs(tmp_path, AWKWARD), check())
    new = plain_report(AWKWARD, outputs(tmp_path, AWKWARD), failure(said=AWKWARD), facts=facts)

    page = visit(tab, building.store(tmp_path, building.gate_report(tmp_path, old, new)))

    shown = printable(AWKWARD)
    assert f"old to {shown}" in page.text_content("h1")
    page.click("#grid .regressed")
    assert field(page, "Observed") == shown
    assert page.locator("img").count() == 0
    page.keyboard.press("Escape")
    page.locator("#grid td button").last.click()
    command = shlex.split(page.text_content(".repeat pre"))
    assert command[2] == f"--servecheck-target={shown}"
    assert command[-1] == f"--servecheck-rule=model.outputs:{shown}"


def test_twenty_targets_by_a_thousand_checks(tab, tmp_path):
    page = visit(tab, building.store(tmp_path, building.large_report()))

    assert page.inner_text("h1") == "FAILED: 60 checks failed on 20 targets"
    assert page.inner_text("#matches") == "1000 of 1000 cases, in 200 of 200 rules"
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.fill("#search", "19-721")
    assert rows(page) == [["tensors.r144:c1", *["✓ passed"] * 19, "✕ failed"]]


def test_the_verdict_can_be_read_where_scripts_are_blocked(browser, gate):
    page = visit(browser.new_page(java_script_enabled=False), gate)

    assert "Not contiguous" in page.inner_text("#verdict")
    assert "50 of 50 values differ" in page.inner_text("#models")
    assert page.is_visible("#blocked")
