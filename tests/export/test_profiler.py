import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import structsearch
from structsearch.data.dataset import Dataset, compute_column_statistics
from structsearch.export import export
from structsearch.model.intervals import Intervals
from structsearch.model.support_fitting import fit_support
from tests.export.cases import add_decision_weights, make_table_cases

MARKUP = "</script><img src=x onerror=alert(1)>{{script}}"
PREDICT_ROWS = """rows => {
    const model = createModel(profilerDocument);
    return rows.map((row) => model.predictRow(row));
}"""


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_profiler(browser, tmp_path):
    """Fails the test on a script error, a dialog, or a request for anything but the file."""
    errors, path = [], tmp_path / "profiler.html"
    with browser.new_context(viewport={"width": 390, "height": 800}, offline=True) as context:
        context.on("weberror", lambda error: errors.append(str(error.error)))
        context.on("dialog", errors.append)
        context.on("request", lambda request: request.url == path.as_uri() or errors.append(request.url))
        page = context.new_page()

        def open_page(model):
            export(model, path)
            page.goto(path.as_uri())
            return page

        yield open_page
    assert errors == []


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """`b` follows a², so that most of the inputs' box has no data."""
    rng = np.random.default_rng(0)
    a, c = rng.uniform(-1, 1, (2, 300))
    frame = pd.DataFrame(
        {"a": a, "b": a**2 + rng.normal(0, 0.03, 300), MARKUP: c, "kind": rng.choice(["x", MARKUP], 300)}
    )
    frame["gain"] = a - frame.b - (c - 0.3) ** 2 + (frame.kind == "x") + rng.normal(0, 0.05, 300)
    frame["cost"] = a + c + rng.normal(0, 0.05, 300)
    storage = str(tmp_path_factory.mktemp("profiler") / "studies.db")
    return structsearch.search(frame, target=["gain", "cost"], strategy="surface", storage=storage, jobs=1).model()


def get_field(results, name):
    return np.array([[result[name] for result in row["results"]] for row in results])


def read_row(page, model):
    values = [page.get_by_label(f"Value of {name}", exact=True).input_value() for name in model.inputs]
    return np.array([values], float)


def add_uncertainty(model, x):
    """Return `model` with the support of `x`, and intervals whose width depends on the prediction."""
    schema, outputs, groups = model.schema, model.predictor.predict(x), np.arange(len(x))
    statistics = compute_column_statistics(x, schema.category_counts)
    support = fit_support(schema, Dataset(x, outputs, False, groups, statistics))
    residuals = np.random.default_rng(0).normal(0, 0.02, outputs.shape) * np.where(outputs > outputs.mean(0), 5, 1)
    intervals = Intervals.fit(x, model.predictor.encoding.columns, schema.category_counts, outputs, residuals, groups)
    return replace(model, support=support, intervals=intervals)


def test_every_kind_of_network_matches_predict(open_profiler):
    cases = make_table_cases()
    for name in (
        "every_activation",
        "ensemble",
        "fully_pruned",
        "two_classes",
        "four_classes",
        "bounds_and_angles",
        "date_input",
    ):
        model, frame = cases[name]
        x = model.schema.extract_inputs(model.read(frame))
        page = open_profiler(model)
        results = page.evaluate(PREDICT_ROWS, x.tolist())
        expected = model.predict_proba(frame) if model.classes else model.predict(frame).reshape(len(frame), -1)
        np.testing.assert_allclose(get_field(results, "value"), expected, rtol=1e-9, atol=1e-9, err_msg=name)
        assert "NaN" not in page.locator(".profiler").inner_html(), name


@pytest.mark.parametrize("has_angles", [False, True])
def test_intervals_and_unsupported_rows_match_predict(model, has_angles, open_profiler):
    rng = np.random.default_rng(1)
    if has_angles:
        model = make_table_cases()["bounds_and_angles"].model
    low, high = np.array([(column.minimum, column.maximum) for column in model.schema.inputs]).T
    fractions = rng.random((400, len(low)))
    fractions[200:, 1] = fractions[200:, 0] + rng.normal(0, 0.01, 200)
    x = low + (high - low) * fractions
    x = np.where(np.array(model.schema.category_counts) > 0, x.round(), x)
    if has_angles:
        model = add_uncertainty(model, x[200:])
    results = open_profiler(model).evaluate(PREDICT_ROWS, x.tolist())
    unsupported_indices = [index for index, row in enumerate(results) if row["violation"]]
    assert 20 < len(unsupported_indices) < 380
    assert unsupported_indices == model.find_violations(x).row_indices.tolist()
    for name, expected in zip(("lower", "upper"), model.compute_interval(x, 0.9), strict=True):
        np.testing.assert_allclose(get_field(results, name), expected, rtol=1e-8, atol=1e-8)


def test_a_slider_moves_the_curves_and_names_stay_text(model, open_profiler):
    page = open_profiler(model)
    curve = page.get_by_role("img", name="gain against b").locator(".profiler-curve")
    initial_path = curve.get_attribute("d")
    page.get_by_label("Slider of a", exact=True).fill("0.9")
    expect(page.get_by_text("No data has this combination of a, b")).to_be_visible()
    assert curve.get_attribute("d") != initial_path
    assert page.get_by_role("img", name="gain against b").locator(".profiler-unsupported").get_attribute("d")
    expected = model.schema.targets.restore_predictions(model.predictor.predict(read_row(page, model)))[0]
    assert list(map(float, page.locator(".profiler-summary strong").all_text_contents())) == pytest.approx(
        expected, abs=1e-3
    )
    expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_button_finds_the_settings_of_optimize(model, open_profiler):
    page = open_profiler(model)
    button = page.get_by_role("button", name="Find the best settings")

    def find_settings():
        button.click()
        expect(page.get_by_text("at the best settings")).to_be_visible()
        return read_row(page, model)[0]

    button.click()
    expect(page.get_by_text("Choose a goal")).to_be_visible()
    page.get_by_label("Goal of gain").select_option("maximize")
    page.get_by_label("Goal of cost").select_option("minimize")
    expected = model.optimize(maximize="gain", minimize="cost").inputs
    row = find_settings()
    assert row[:3] == pytest.approx([expected[name] for name in model.inputs[:3]], abs=0.03)
    assert model.schema.inputs[3].categories[int(row[3])] == expected["kind"] == "x"

    page.get_by_label("Hold a", exact=True).check()
    page.get_by_label("cost: at most").fill("-50")
    assert find_settings()[0] == row[0]
    expect(page.get_by_text("meets the limit of -50 on cost")).to_be_visible()


def test_constraints_give_the_settings_of_optimize(model, open_profiler):
    page = open_profiler(model)
    page.get_by_label("Goal of gain").select_option("maximize")
    page.get_by_role("button", name="Add a constraint").click()
    page.get_by_role("button", name="Add a term").click()
    page.get_by_label("Constrained input").last.select_option(label=MARKUP)
    page.get_by_label("Coefficient").last.fill("2")
    page.get_by_label("Comparison").select_option("=")
    page.get_by_label("Limit", exact=True).fill("0.1")
    page.get_by_role("button", name="Find the best settings").click()
    expect(page.get_by_text("at the best settings")).to_have_text("The inputs are at the best settings found.")
    expected, row = (
        model.optimize(maximize="gain", constraints=f"a + 2 * '{MARKUP}' = 0.1").inputs,
        read_row(page, model)[0],
    )
    assert row[0] + 2 * row[2] == pytest.approx(0.1, abs=1e-4)
    assert row[:3] == pytest.approx([expected[name] for name in model.inputs[:3]], abs=0.03)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.get_by_label("Limit", exact=True).fill("13")
    page.get_by_role("button", name="Find the best settings").click()
    expect(page.get_by_text("meets constraint 1: it is missed by 10.0")).to_be_visible()


def test_the_decided_class_follows_the_decision_weights(open_profiler):
    model, frame = add_decision_weights(make_table_cases()["four_classes"])
    page, x = open_profiler(model), model.schema.extract_inputs(model.read(frame))
    script = """rows => {
        const model = createModel(profilerDocument);
        return rows.map((row) => model.decideClass(model.predictRow(row).results));
    }"""
    assert page.evaluate(script, x.tolist()) == model.predict(frame).tolist()
    assert page.locator(".profiler-summary strong").first.inner_text() in model.classes


def test_a_series_matches_predict_after_a_constant_history(open_profiler):
    rng, days = np.random.default_rng(0), np.arange(400)
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=400), "load": rng.normal(size=400)})
    drift = pd.Series(rng.normal(size=400)).ewm(halflife=3).mean()
    frame["y"] = 3 * frame.load.ewm(halflife=2).mean() + np.sin(2 * np.pi * days / 7) + 0.01 * days + drift
    model = structsearch.search(frame, target="y", time_column="day", horizon=2, trials=1, jobs=1).model()
    page = open_profiler(model)
    for name, value in {"load": "0.5", "earlier y": "3"}.items():
        page.get_by_label(f"Value of {name}").fill(value)
        page.keyboard.press("Tab")
        page.evaluate("new Promise(requestAnimationFrame)")
    page.get_by_label("Value of day").select_option(label="2021-02-01")
    constant = pd.DataFrame({"day": pd.date_range(end="2021-02-01", periods=3000), "load": 0.5, "y": 3.0})
    expected = model.predictions(constant, 0.9).iloc[-1]
    page.evaluate("new Promise(requestAnimationFrame)")
    _, value, interval = page.locator(".profiler-summary > div > *").all_text_contents()
    assert list(map(float, [value, *interval.split(" to ")])) == pytest.approx(
        [expected.y_predicted, expected.y_lower, expected.y_upper], abs=0.006
    )
