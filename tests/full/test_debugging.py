"""`inspect` and `verify` on Swin-B, with the page in headless Chromium. INGOT names the command."""

import json
import os
import shutil
import sys
from pathlib import Path

import onnx
import pytest
from playwright.sync_api import expect, sync_playwright

from process import measure, run

INGOT = Path(os.environ["INGOT"])
NODE = "/features/features.5/features.5.9/mlp/mlp.3/MatMul"
HOSTILE = "</script><script>window.broken = 1</script><img src=x onerror='window.broken = 1'><!--"


@pytest.fixture(scope="module")
def swin(tmp_path_factory):
    """INGOT_ZOO may name a folder that tools/zoo.py has filled already."""
    zoo = Path(os.environ.get("INGOT_ZOO") or tmp_path_factory.mktemp("zoo"))
    if not (zoo / "swin_b").exists():
        run(sys.executable, Path(__file__).parents[2] / "tools" / "zoo.py", zoo, "swin_b")
    return zoo / "swin_b" / "model.onnx"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or "chromium")


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens a model's page, which must raise no error and ask for no other file."""
    page, troubles, path = browser.new_page(viewport={"width": 1440, "height": 900}), [], tmp_path / "page.html"
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or troubles.append(request.url))
    expect.set_options(timeout=60_000)

    def open_for(model):
        engine = json.loads(
            run(INGOT, "inspect", model, "--device", "cpu", "--time-limit", 0, "--html", path, "--json").stdout
        )
        page.goto(path.as_uri())
        return page, engine

    yield open_for
    page.close()
    assert troubles == []


def test_the_page_of_swin_can_be_searched_and_walked(open_page, swin):
    page, engine = open_page(swin)
    steps, details = engine["steps"], page.locator("#details")
    expect(page.locator(".row")).to_have_count(len(steps) + 2)
    expect(page.locator("#timeline a")).to_have_count(len(steps))
    expect(page.locator("#wires path")).to_have_count(sum(len(step["after"]) for step in steps) + 2)

    wanted = next(step for step in steps if NODE in [node["name"] for node in step["nodes"]])
    page.keyboard.press("/")
    page.keyboard.type("5.9/mlp.3 nothing")
    expect(page.locator("#matches")).to_contain_text("0 of")
    page.fill("#search", NODE.upper())
    expect(page.locator(".row:not(.faded)")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.locator(".row.chosen")).to_be_in_viewport()
    expect(details).to_contain_text(f"Step {wanted['step']} ")
    expect(details.locator(".tactics li")).to_have_count(1 + len(wanted["losers"]))

    details.locator(".links a").first.click()
    expect(details).to_contain_text(f"Step {wanted['after'][0]} ")
    page.go_back()
    expect(details).to_contain_text(f"Step {wanted['step']} ")

    page.fill("#search", "kind:attention")
    expect(page.locator(".row:not(.faded)")).to_have_count(24)
    page.fill("#search", "Softmax")
    expect(page.locator(".row:not(.faded)")).to_have_count(24)
    page.fill("#search", "kind:row_kernel")
    page.keyboard.press("Enter")
    expect(details.locator("pre")).to_contain_text("fold sum")

    page.keyboard.press("Escape")
    page.click("#by-time")
    page.locator(".row").first.click()
    expect(details).to_contain_text(f"Step {max(steps, key=lambda step: step['ms'])['step']} ")


def test_hostile_names_are_shown_and_not_obeyed(open_page, tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 20]> g (float[n, 4] x) => (float[n, 4] y) { y = Softmax(x) }'
    )
    model.graph.node[0].name = model.graph.input[0].name = model.graph.node[0].input[0] = HOSTILE
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = HOSTILE
    onnx.save(model, tmp_path / "<img src=x>.onnx")
    page, _ = open_page(tmp_path / "<img src=x>.onnx")
    expect(page.locator("h1")).to_have_text("<img src=x>.onnx")
    for _ in range(2):
        page.keyboard.press("ArrowDown")
        expect(page.locator("#details h2")).to_have_text(HOSTILE)
    assert page.evaluate("[window.broken ?? 0, document.images.length, document.scripts.length]") == [0, 0, 2]


def test_swin_is_verified_within_five_minutes(swin):
    """In CPU time, which does not grow with the machine's load."""
    assert measure(INGOT, "verify", swin, "--device", "cpu", "--time-limit", 0).cpu_seconds < 300


def test_a_fault_planted_in_swin_is_found_and_reduced_within_five_minutes(swin):
    environment = os.environ | {"INGOT_TEST_MODEL": str(swin), "INGOT_TEST_NODE": NODE}
    assert measure(INGOT.parent / "test_verify", "--gtest_filter=*RealModel", env=environment).cpu_seconds < 300
