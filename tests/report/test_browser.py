import re
import shutil
from dataclasses import replace

import pytest

from structsearch.report import render_notebook_html, render_report_html
from structsearch.selection.trial import Candidate, Trial
from structsearch.storage.base import InMemoryStorage

sync_api = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_html(browser, tmp_path):
    """Opens HTML from a file. The test fails on any other request, console message or script error."""
    page, path, page_errors = browser.new_page(), tmp_path / "report.html", []
    page.on("request", lambda request: request.url == path.as_uri() or page_errors.append(request.url))
    page.on("console", lambda message: page_errors.append(message.text))
    page.on("pageerror", lambda error: page_errors.append(error.message))

    def load_html(html):
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield load_html
    page.close()
    assert [message for message in page_errors if not message.startswith("data:")] == []


@pytest.fixture(scope="module")
def long_report(regression_study):
    """Has a failed trial, and 60 more whose sizes and errors have different numeric and lexicographic orders."""
    storage, first_trial = InMemoryStorage("long"), regression_study.storage.trials[0]
    vars(storage).update(vars(regression_study.storage), trials=[*regression_study.storage.trials], _predictors={})
    copies = [
        replace(
            first_trial,
            parameter_count=7 * index**2,
            errors=replace(first_trial.errors, train=3.0 ** (index % 20 - 13)),
        )
        for index in range(1, 61)
    ]
    new_trials = enumerate([*copies, Trial(state="failed", stop_reason="it diverged")], len(storage.trials))
    storage.write({}, [Candidate(replace(trial, number=number), None) for number, trial in new_trials])
    return render_report_html(storage)


def test_heading_sorts_by_value_in_both_directions_with_empty_cells_last(open_html, long_report):
    page = open_html(long_report)
    for heading, column_number in (("weights", 5), ("E1 train", 6)):
        for is_descending in (False, True):
            page.locator(".trials").get_by_role("button", name=heading).click()
            cells = page.locator(f".trials td:nth-child({column_number})").all_text_contents()
            values = [float(cell.replace(",", "").replace("−", "-")) for cell in cells if cell != "–"]
            assert len(values) > 60
            assert values == sorted(values, reverse=is_descending)
    assert cells[-1] == "–"


def test_printed_report_has_few_pages_and_no_overflow(open_html, long_report):
    page = open_html(long_report)
    assert 4 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 9
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 900})  # A4 within its margins
    assert page.evaluate("document.documentElement.scrollWidth") <= 680
    assert page.locator(".trials tbody tr:visible").count() == 40


def test_narrow_screen_has_no_horizontal_overflow_or_clipped_label(open_html, long_report):
    page = open_html(long_report)
    find_clipped_labels = """texts => texts.filter(text => {
        const box = text.getBoundingClientRect(), frame = text.closest("svg").getBoundingClientRect();
        return box.left < frame.left - 1 || box.right > frame.right + 1 || box.bottom > frame.bottom + 1;
    }).map(text => text.textContent)"""
    assert page.locator("svg text").evaluate_all(find_clipped_labels) == []
    assert "水泥用量" in page.locator("#inputs svg text").all_text_contents()
    figure_count = page.locator("svg:visible").count()
    page.set_viewport_size({"width": 390, "height": 700})
    assert page.locator("svg:visible").count() == figure_count
    assert page.locator("svg text").evaluate_all(find_clipped_labels) == []
    right_edges = page.locator("svg, td, th").evaluate_all(
        "elements => elements.map(element => element.getBoundingClientRect().right)"
    )
    assert max(right_edges) <= 390
    assert page.locator(".models td:visible").count() == page.locator(".models td").count()
    get_font_sizes = """texts => texts.map(text =>
        parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getScreenCTM().a)"""
    assert min(page.locator("svg:visible text").evaluate_all(get_font_sizes)) >= 8.5


def test_markup_in_names_is_escaped(open_html, classification_study, markup_names):
    page = open_html(render_report_html(classification_study.storage))
    assert (page.locator("script").count(), page.locator("img, i").count()) == (1, 0)
    assert page.evaluate("window.hit") is None
    assert page.locator("h1").text_content() == "<i onclick=x>"
    assert set(markup_names.values()) - {markup_names["image"]} <= set(page.locator("td").all_text_contents())
    assert {markup_names["script"], markup_names["template"]} <= set(page.locator("svg text").all_text_contents())


def test_notebook_view_loads_its_figures_and_escapes_names(open_html, classification_study):
    page = open_html(
        '<meta charset="utf-8"><link rel="icon" href="data:,">' + render_notebook_html(classification_study.storage)
    )
    assert page.locator("script, i").count() == 0
    assert page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth > 0)") == [True, True]
