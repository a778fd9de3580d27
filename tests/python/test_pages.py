"""Each HTML page in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright
from running import ROOT, run_sim, write_named_network

TABLE = f"{ROOT}/calibration/tables/densenet121-gpu-by-layer.txt"
LLAMA = "--net llama-3.1-8b --gpu h100 --seq-len 512 --generate 64"
PAGES = [
    "predict --net densenet121 --gpu v100",
    f"predict {LLAMA}",
    "whatif --net densenet121 --gpu v100 --change batch=32 --change conv-algo=winograd",
    "sweep --net resnet50 --gpu v100,t4 --batch 1..64 --dtype fp32,fp16 --max-latency 20ms",
    "advise --net resnet50 --gpu v100",
    f"validate {TABLE} --net densenet121 --gpu v100 --framework mxnet",
    f"analyze {TABLE}",
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    """Opens a command's page, and afterwards checks that it logged nothing and fetched nothing."""
    path = tmp_path / "page.html"
    page = browser.new_page(offline=True)
    problems, requests = [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))

    def open_page(line, *words):
        run_sim(line, *words, "--html", path)
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert problems == []
    assert requests == [path.as_uri()]


@pytest.mark.parametrize("line", PAGES, ids=lambda line: line.split()[0])
def test_a_page_draws_its_charts_sorts_and_fits_a_phone(show, line):
    page = show(line)
    points = page.eval_on_selector_all(
        "canvas", "all => all.map(each => Chart.getChart(each).data.datasets[0].data.length)"
    )
    assert points
    assert min(points) > 0

    header = page.locator("th.number").first
    column = (
        "th => [...th.closest('table').tBodies[0].rows].flatMap(row => row.cells[th.cellIndex].dataset.value ?? [])"
    )
    values = sorted(header.evaluate(column), key=float)
    assert len(set(values)) > 1
    header.click()
    assert header.evaluate(column) == values[::-1]
    header.click()
    assert header.evaluate(column) == values

    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_names_stay_text_and_the_filter_finds_them(show, tmp_path):
    names = ["</script><b>", "=1+1", '"><img src=x><!--']
    page = show("predict --gpu t4 --net", write_named_network(tmp_path, names))
    assert page.locator("b, img").count() == 0
    for name in names:
        page.locator("input").last.fill(name)
        assert page.locator("table").last.locator("tbody tr:visible td:first-child").all_inner_texts() == [name]
