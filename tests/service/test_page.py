import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import structsearch
from structsearch.api import studies as studies_api

MARKUP = "<img src=x onerror=alert(1)>"
TIMEOUT_MS = 90_000
FLAG_PATTERN = re.compile(r"(?<!\S)--[a-z]")
FIND_OVERFLOWING_ELEMENTS = """() => [...document.body.querySelectorAll("*")]
    .filter(element => element.checkVisibility() && element.getBoundingClientRect().right > innerWidth + 1)
    .map(element => element.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a request to another host, or a command-line flag in the final page."""
    errors = []

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "blob:", "data:")):
            errors.append(request.url)

    def check_console(message):
        if message.type in ("error", "warning") and not message.text.startswith("Failed to load resource"):
            errors.append(message.text)

    with browser.new_context() as context:
        context.set_default_timeout(TIMEOUT_MS)
        context.on("console", check_console)
        context.on("weberror", lambda error: errors.append(str(error.error)))
        context.on("request", check_request)
        page = context.new_page()
        yield page
        assert not FLAG_PATTERN.search(page.locator("body").text_content())
    assert errors == []


@pytest.fixture(scope="module")
def writable_storage(create_storage):
    return create_storage()


@pytest.fixture(scope="module")
def writable_client(run_service, writable_storage):
    """A service in which tests may create and change studies."""
    with run_service(writable_storage) as client:
        yield client


def click_button(page, name):
    page.get_by_role("button", name=name).click()


def download_file(page, button_name):
    with page.expect_download() as download:
        click_button(page, button_name)
    return download.value


def upload_file(page, name, content, label="Table"):
    """`content` is text, a DataFrame, or a dictionary of DataFrames by sheet name."""
    if isinstance(content, dict):
        buffer = io.BytesIO()
        with pd.ExcelWriter(buffer) as writer:
            for sheet_name, sheet in content.items():
                sheet.to_excel(writer, sheet_name=sheet_name, index=False)
        data = buffer.getvalue()
    else:
        data = (content if isinstance(content, str) else content.to_csv(index=False)).encode()
    page.get_by_label(label, exact=True).set_input_files({"name": name, "mimeType": "text/plain", "buffer": data})


def get_role_menu(page, column):
    return page.get_by_label(f"Role of {column}", exact=True)


def start_and_stop(page, client, name):
    """Return the summary of the study that the form creates, without waiting for its search."""
    click_button(page, "Start the search")
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    return client.post(f"studies/{name}/stop").json()


def add_bad_cell(frame, column):
    return frame.assign(**{column: frame[column].astype(object).mask(frame.index == 5, "<0.1")})


def test_dropped_table_leads_to_a_prediction_a_download_and_a_report(page, writable_client, frame, tmp_path):
    text = frame.rename(columns={"b": MARKUP}).assign(spare=frame.a**2).to_csv(index=False, sep=";", decimal=",")
    page.goto(writable_client.page_url)
    script = "([name, text]) => { const d = new DataTransfer(); d.items.add(new File([text], name)); return d; }"
    page.dispatch_event(".drop", "drop", {"dataTransfer": page.evaluate_handle(script, ["土 #1 & 50%.csv", text])})
    expect(page.get_by_role("row", name=MARKUP)).to_contain_text("numbers")
    assert writable_client.token not in page.url + page.evaluate("document.cookie + JSON.stringify(localStorage)")
    get_role_menu(page, "spare").select_option("Unused")
    get_role_menu(page, "y").select_option("Target")
    page.get_by_text("More about the search").click()
    page.get_by_label("Trials").fill("3")
    page.get_by_label("Holdout").fill("0.2")
    page.get_by_label("Strategy").select_option("large-sample")
    click_button(page, "Start the search")
    expect(page.get_by_role("heading", name="Result", exact=True)).to_be_visible()
    expect(page.get_by_role("row", name="spare")).to_contain_text("left out by choice")

    page.get_by_label("Network").select_option("linear")
    expect(page.get_by_text("The network “linear”")).to_be_visible()
    download = download_file(page, ".json")
    assert download.suggested_filename == "土_1_50_linear.json"
    assert download_file(page, ".m a function").suggested_filename == "model_1_50_linear.m"
    page.get_by_label("Precision").select_option("int16")
    expect(page.get_by_role("button", name=".onnx")).to_have_count(0)
    assert "_predict(const int32_t" in download_file(page, ".c C99").path().read_text(encoding="utf-8")
    model = structsearch.load(shutil.copy(download.path(), tmp_path / "model.json"))
    assert (model.inputs, model.hidden) == (["a", MARKUP, "kind"], [])
    page.get_by_role("spinbutton", name="a", exact=True).fill("9")
    page.get_by_role("combobox", name="kind", exact=True).select_option("clay")
    page.get_by_role("spinbutton", name=MARKUP, exact=True).fill("50")
    expect(page.get_by_role("status")).to_contain_text(f"has seen: a, {MARKUP}")
    displayed = float(page.get_by_role("status").locator("strong").inner_text())
    assert displayed == pytest.approx(model.predict({"a": 9, MARKUP: 50, "kind": "clay"})[0], rel=0.02)
    page.get_by_label("Goal of y").select_option("maximize")
    click_button(page, "Find the best settings")
    highest = model.optimize(maximize="y").predicted
    expect(page.get_by_text("at the best settings")).to_be_visible()
    assert float(page.locator(".profiler-summary strong").inner_text()) == pytest.approx(highest, abs=0.01)

    with page.expect_popup() as report:
        page.get_by_role("link", name="Read the report").click()
    expect(report.value.locator("body")).to_contain_text(model.structure)
    assert report.value.evaluate("origin") == "null"
    assert not FLAG_PATTERN.search(report.value.inner_text("#data"))
    report.value.close()
    assert page.locator("img").count() == 1

    page.get_by_label("How much longer").select_option("8 hours")
    click_button(page, "Search longer")
    expect(page.get_by_role("heading", name="Previous result")).to_be_visible()
    expect(page.get_by_role("timer")).to_contain_text(re.compile(r"elapsed · [78] h \d+ min remaining"))
    expect(page.get_by_label("Goal of y")).to_have_value("maximize")  # a change of state rebuilds no form
    assert "is stopped" not in page.locator("#view").text_content()
    expect(page.get_by_role("spinbutton", name="a", exact=True)).to_have_value("9")
    expect(page.get_by_label("Network", exact=True)).to_have_value("linear")

    click_button(page, "Stop")
    page.once("dialog", lambda dialog: dialog.accept())
    click_button(page, "Delete")
    expect(page.get_by_role("heading", name="Find a network")).to_be_visible()
    assert "土 #1 & 50%" not in [study["name"] for study in writable_client.get("studies").json()]


def test_stopped_study_gets_more_trials_or_is_finished_at_once(page, writable_client, frame):
    writable_client.start_study(frame, study="endless", trials=100_000, strategy="optuna", max_weights=40)
    writable_client.start_study(frame, study="waiting")
    page.goto(f"{writable_client.page_url}#study=waiting")
    expect(page.get_by_text("number 1 in the queue")).to_be_visible()
    click_button(page, "Stop")
    page.get_by_label("How much longer").select_option("30 trials")
    click_button(page, "Search longer")
    click_button(page, "Stop")
    expect(page.get_by_role("timer")).to_contain_text("0 of 30 trials")

    page.get_by_role("link", name="endless").click()
    expect(page.get_by_text("Best so far:")).to_be_visible()
    expect(page.locator(".chart circle").first).to_be_visible()
    click_button(page, "Stop")
    expect(page.get_by_role("heading", name="Best so far")).to_be_visible()
    trial_count = writable_client.get_summary("endless")["trials"]
    click_button(page, "Finish now")
    expect(page.get_by_role("heading", name="Result", exact=True)).to_be_visible()
    assert writable_client.get_summary("endless")["trials"] <= trial_count + 1  # the ensemble is a trial


def test_refit_opens_a_new_study_and_warns_of_rows_that_disagree(page, writable_client, writable_storage, frame):
    options = {"trials": 2, "strategy": "formulas", "holdout": 0.2, "jobs": 1, "monotone": "b=increasing"}
    structsearch.search(frame, target="y", study="before", storage=writable_storage, **options)
    page.goto(f"{writable_client.page_url}#study=before")
    page.get_by_role("button", name="Find the best settings").wait_for()  # the last panel to move the next button
    click_button(page, "Set up a refit")
    upload_file(page, "short.csv", frame.drop(columns="a"), "Table for the new study")
    click_button(page, "Refit")
    expect(page.get_by_role("alert").filter(has_text="'a'")).to_be_visible()
    upload_file(page, "shifted.csv", frame.assign(y=frame.y + 3), "Table for the new study")
    page.get_by_label("Name of the new study").fill("after")
    click_button(page, "Refit")
    expect(page.get_by_role("heading", name="after")).to_be_visible()
    expect(page.get_by_text("The new rows disagree with the best model of 'before'").first).to_be_visible()


def test_choices_survive_reading_options_and_a_corrected_file(page, writable_client, frame):
    page.goto(writable_client.page_url)
    upload_file(page, "lab.xlsx", {"first": frame, "second": add_bad_cell(frame, "y")})
    get_role_menu(page, "b").select_option("Unused")
    page.get_by_label("Name", exact=True).fill("corrected")
    page.get_by_label("Sheet").select_option("second")
    expect(page.locator("tr", has=get_role_menu(page, "y"))).to_contain_text("'<0.1'")
    expect(get_role_menu(page, "y")).to_have_value("target")
    click_button(page, "Start the search")
    expect(page.get_by_role("alert")).to_contain_text("'<0.1'")

    upload_file(page, "lab.xlsx", {"first": frame, "second": frame[:70]})
    expect(page.get_by_text("has 70 rows")).to_be_visible()
    summary = start_and_stop(page, writable_client, "corrected")
    assert (summary["targets"], summary["inputs"], summary["rows"]["total"]) == (["y"], ["a", "kind"], 70)


def test_roles_get_past_unreadable_columns_of_a_wide_table(page, writable_client, frame):
    sensors = pd.DataFrame(np.random.default_rng(1).normal(size=(len(frame), 320)).round(3)).add_prefix("s")
    days = [f"{1 + index % 12:02}/{1 + index // 12:02}/2020" for index in frame.index]
    table = add_bad_cell(sensors, "s310").assign(day=days, id=frame.index + 1, mix=frame.index % 3, y=frame.y)
    page.goto(writable_client.page_url)
    upload_file(page, "wide.csv", table)
    for column, reason in (("s310", "'<0.1'"), ("day", "“Date order”")):
        row = page.locator("tr", has=get_role_menu(page, column))
        expect(row).to_contain_text(reason)
        assert "an ID" not in row.text_content()
        expect(get_role_menu(page, column)).to_have_value("ignore")
    for column, role in (("id", "Input"), ("mix", "Category"), ("s300", "Unused")):
        page.get_by_label("Find a column").fill(column)
        get_role_menu(page, column).select_option(role)
    summary = start_and_stop(page, writable_client, "wide")
    assert set(summary["ignored"]) == {"s300", "s310", "day"}
    assert len(summary["inputs"]) == 320
    assert writable_client.delete("studies/wide").status_code == 204


def test_every_option_has_a_control_and_a_refusal_opens_the_one_it_names(
    page, writable_client, writable_storage, frame
):
    page.goto(writable_client.page_url)
    upload_file(page, "options.csv", frame)
    roles = get_role_menu(page, "a")
    roles.wait_for()
    controls = page.locator("[name]").evaluate_all("controls => controls.map(control => control.name)")
    controls += roles.evaluate("menu => [...menu.options].map(option => option.value)")
    assert set(writable_client.get("options").json()["options"]) <= set(controls)

    page.get_by_text("More about the search").click()
    page.get_by_label("Horizon").fill("2")
    page.get_by_text("More about the search").click()
    click_button(page, "Start the search")
    expect(page.get_by_role("alert")).to_contain_text("“Horizon” needs the role “Time”")
    page.get_by_label("Horizon").clear()
    page.get_by_label("Split").select_option("random")
    page.get_by_text("More about the columns").click()
    page.get_by_label("Keep outliers").select_option("yes")
    page.get_by_label("Target range: column").select_option("y")
    page.get_by_label("Target range: value").first.fill("-9:9")
    start_and_stop(page, writable_client, "options")
    settings = studies_api.load_study("options", writable_storage).storage["settings"]
    assert (settings["split"], settings["keep_outliers"], [*settings["target_range"]]) == ("random", True, ["y=-9:9"])


def test_several_targets_show_each_error_in_its_own_unit(page, writable_client, writable_storage, frame):
    table = frame.assign(z=(1000 * frame.y + 50 * frame.a).mask(frame.index % 4 == 0))
    options = {"target": ["y", "z"], "target_range": "y=-9:9", "trials": 1, "holdout": 0.2, "jobs": 1}
    study = structsearch.search(table, study="targets", storage=writable_storage, **options)
    page.goto(f"{writable_client.page_url}#study=targets")
    for target, scores in study.summary()["best"]["test"]["by_target"].items():
        displayed = page.locator(".statistic", has_text=f"(RMSE) of {target}").locator("strong").inner_text()
        assert float(displayed.replace(",", "")) == pytest.approx(scores["rmse"], rel=0.01)
    expect(page.get_by_text("Predictions of y stay between -9 and 9.")).to_be_visible()


def test_failed_prediction_removes_the_previous_one(page, client):
    page.goto(f"{client.page_url}#study=numbers")
    page.get_by_role("spinbutton", name="a", exact=True).clear()
    expect(page.get_by_role("status")).to_contain_text("Missing inputs: a")
    page.route("**/predict", lambda route: route.abort())
    page.get_by_role("spinbutton", name="a", exact=True).fill("1")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.get_by_role("status", include_hidden=True)).to_be_empty()


def test_enter_forecasts_from_the_chosen_sheet(page, client, series):
    page.goto(f"{client.page_url}#study=series")
    upload_file(page, "record.xlsx", {"early": series[:50], "all": series}, label="Table to predict")
    page.get_by_label("Sheet").select_option("all")
    page.get_by_label("Steps to forecast").fill("2")
    with page.expect_download() as download:
        page.get_by_label("Steps to forecast").press("Enter")
    assert download.value.suggested_filename == "series_best_forecast.csv"
    assert pd.read_csv(download.value.path()).date.tolist() == series.date[-4:-2].tolist()
    assert len(pd.read_csv(download_file(page, "Download predictions").path())) == len(series)
    assert page.get_by_role("button", name=".onnx").count() == 0


def test_a_typed_row_is_explained(page, client):
    page.goto(f"{client.page_url}#study=numbers")
    expect(page.get_by_role("status")).not_to_be_empty()
    page.get_by_text("Explain this prediction").click()
    page.get_by_label("b", exact=True).first.fill("9")
    expect(page.locator(".contributions tbody tr").first).to_have_text(re.compile(r"^b\+\d"))


def test_records_are_drawn_from_the_study_and_from_new_rows(page, client, series):
    page.goto(f"{client.page_url}#study=series")
    image = page.locator(".records img")
    stored_source = image.get_attribute("src")
    upload_file(page, "new.csv", series[-2:], label="Table to predict")
    page.get_by_label("Stored history").check()
    click_button(page, "Draw the forecast")
    expect(image).not_to_have_attribute("src", stored_source)
    assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    assert pd.read_csv(download_file(page, "Download a forecast").path()).date.tolist() == series.date[-4:].tolist()
    assert "y_from_trend" in pd.read_csv(download_file(page, "Download explanations").path())


def test_nothing_extends_past_a_390_px_screen(page, client, frame):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(client.page_url)
    upload_file(page, "table.csv", add_bad_cell(frame, "b").rename(columns={"a": "a_long_column_name_" * 5}))
    get_role_menu(page, "y").wait_for()
    page.locator("details").evaluate_all("sections => sections.forEach(section => section.open = true)")
    assert page.evaluate(FIND_OVERFLOWING_ELEMENTS) == []
    for name, text in (("classes", "always “"), ("series", "the previous reading")):
        page.get_by_role("link", name=name).click()
        expect(page.locator(".statistic", has_text=text).first).to_be_visible()
        expect(page.get_by_role("heading", name="tried")).to_be_visible()
        assert page.evaluate(FIND_OVERFLOWING_ELEMENTS) == []


def test_wrong_token_and_oversized_upload_are_explained(page, client):
    page.goto(str(client.base_url))
    expect(page.get_by_role("alert")).to_be_hidden()
    page.get_by_label("Token").fill("wrong")
    click_button(page, "Open")
    expect(page.get_by_role("alert")).to_contain_text("That token is wrong")
    page.get_by_label("Token").fill(client.token)
    click_button(page, "Open")
    upload_file(page, "large.csv", "1,2\n" * 50_000)
    expect(page.get_by_role("alert")).to_contain_text("the limit is 0.1 MB")


def test_a_click_on_the_pareto_front_picks_that_network(page, writable_client, writable_storage, frame):
    curved_frame = frame.assign(y=np.tanh(2 * frame.a))
    structsearch.search(
        curved_frame, target="y", trials=4, holdout=0.2, jobs=1, storage=writable_storage, study="front"
    )
    page.goto(f"{writable_client.page_url}#study=front")
    page.locator(".front circle").first.click()
    expect(page.locator("[name=pick]")).to_have_value("linear")
    expect(page.get_by_role("link", name="Read the report")).to_have_attribute("href", re.compile("pick=linear$"))
    assert pd.read_csv(download_file(page, "Save each row").path()).shape[0] == len(frame)
