import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from sklearn.datasets import load_wine

from loadtest.server import Server

MARKUP = '<img src=x onerror="document.title=1">'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("the dashboard is tested in Chromium, which is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@contextmanager
def opened(browser, server, **options):
    """A page that must raise no error, and ask no other host for anything."""
    page, faults = browser.new_page(**options), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
    page.goto(server.url)
    yield page
    page.close()
    assert faults == []


def test_from_no_collections_to_a_repaired_one_by_keyboard(browser, tmp_path):
    wine = load_wine()
    with Server.nearwise(tmp_path) as server, opened(browser, server) as page:
        expect(page.get_by_text("No collections yet")).to_be_visible()
        models = {kind: {"kind": kind} for kind in ("knn", "gaussian_nb", "svm")}
        server.post(
            "/fit", vectors=wine.data, labels=wine.target.tolist(), feature_names=wine.feature_names, models=models
        )
        expect(page.locator(".finding").first).to_contain_text("Feature 'proline' makes up")
        for title, count in {
            "Live": 1,
            "Map": 1,
            "k-occurrence": 1,
            "Distances": 1,
            "Feature shares": 1,
            "Validation": 3,
            "Reliability": 3,
        }.items():
            expect(page.locator(f'canvas[aria-label^="{title}"]')).to_have_count(count)
        assert page.evaluate("[...document.querySelectorAll('canvas')].every(each => Chart.getChart(each).width > 99)")
        expect(page.locator(".matrix")).to_have_count(3)
        for _ in ("the collection", "Measure again", "Apply"):
            page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Nothing to repair")).to_be_visible()
        assert server.get("/collections/default")["scale"] in ("standard", "robust")
        server.post("/query", vectors=wine.data)
        expect(page.locator("#facts div", has_text="queries a second").locator("dd")).not_to_have_text("0")


def test_with_a_key_in_the_dark_users_text_stays_text(browser, tmp_path):
    with Server.nearwise(tmp_path, "--api-key", "secret") as server:
        server.http.headers["authorization"] = "Bearer secret"
        rows = {
            "vectors": [[i, i % 3] for i in range(30)],
            "labels": [MARKUP, "b"] * 15,
            "metadata": [{MARKUP: MARKUP}] * 30,
        }
        server.post(
            "/fit", collection="a", ids=[f"{MARKUP}{i}" for i in range(30)], feature_names=[MARKUP, "y"], **rows
        )
        server.post("/fit", collection="b", ids=[2**53 + 1, 2**53 + 3], vectors=[[0], [1]])
        with opened(browser, server, color_scheme="dark") as page:
            for key, shown in [("wrong", "That key was not accepted."), ("secret", "Model knn")]:
                page.get_by_label("This server needs a key").fill(key)
                page.keyboard.press("Enter")
                expect(page.get_by_text(shown)).to_be_visible()
            expect(page.locator("body")).to_have_css("background-color", "rgb(18, 21, 27)")
            for name, query, found in [("a", f"{MARKUP}0", f"{MARKUP}1"), ("b", str(2**53 + 1), str(2**53 + 3))]:
                page.locator(f'a[href="#{name}"]').click()
                expect(page.locator("#name")).to_have_text(name)
                page.get_by_label("Id or vector").fill(query)
                page.keyboard.press("Enter")
                expect(page.locator("#results td").first).to_have_text(found)
                assert (page.locator("main img").count(), page.title()) == (0, "Nearwise")
            page.get_by_label("Filter").fill("{")
            page.keyboard.press("Enter")
            expect(page.get_by_text("The filter is not valid JSON.")).to_be_visible()
