"""Renders the report page and the notebook view from templates that escape every value."""

import base64
import hashlib
import math
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from structsearch.export.assembled_equation import assemble_equation
from structsearch.formatting import format_count
from structsearch.messages import translate_message
from structsearch.preparation.notes import is_excluded_column_note, is_target_leak_note
from structsearch.report import summary_text
from structsearch.report.data import ReportData
from structsearch.report.figures import Chart, add_narrow_variants, render_charts
from structsearch.report.formatting import format_fixed, replace_unprintable
from structsearch.report.reproducibility import build_reproduction_guide
from structsearch.report.tables import build_model_table, build_tables
from structsearch.study.large_sample_text import describe_merges, describe_setup
from structsearch.study.score_table import MAX_EQUATION_WEIGHTS, describe_subsets
from structsearch.study.summary import get_large_sample_record

NOTEBOOK_CHART_NAMES = ("pareto-front", "record", "predicted", "confusion", "large-sample")
MAX_NOTES = 20


@cache
def _get_template_environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("structsearch.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )


def _render_template(template_name: str, **variables: Any) -> str:
    return replace_unprintable(_get_template_environment().get_template(template_name).render(variables))


def _build_content_security_policy(script: str) -> str:
    """Return a policy that blocks every request, and every script except `script`."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"


def _iter_header_items(data: ReportData) -> Iterator[str]:
    classes, row_counts = data.schema.targets.classes, data.metadata["rows"]
    holdout_row_count = row_counts["test"] * (data.metadata["scoring"] != "folds")
    yield f"{len(classes)} classes" if classes else "monitoring series" if data.schema.series_spec else "regression"
    yield format_count(row_counts["total"], "row") + f" ({holdout_row_count:,} held out)" * bool(holdout_row_count)
    yield f"{format_count(len(data.trials), 'trial')} in {data.status.seconds:,.1f} s"


def _describe_sampling_noise(data: ReportData) -> str:
    """Return the distance that is expected by chance between the screening split's training and check rows."""
    if data.schema.series_spec:
        return "The samples of a series follow each other in time, so they differ by its seasons and trends."
    row_counts = [max(int((data.row_predictions["roles"] == role_code).sum()), 1) for role_code in range(2)]
    standard_error = math.sqrt(sum(1 / row_count for row_count in row_counts))
    return f"Random samples of these sizes differ in mean by about {format_fixed(standard_error)}."


def _list_large_sample_steps(data: ReportData) -> list[str]:
    record = get_large_sample_record(data.storage)
    return [*describe_setup(record), *describe_merges(record)] if record else []


def render_page(data: ReportData, charts: dict[str, Chart]) -> str:
    script = (files("structsearch.report") / "templates" / "sort.js").read_text(encoding="utf-8")
    user_texts = [data.metadata["source"], *(column.name for column in data.schema.inputs)]
    notes = [note for note in data.metadata["notes"] if not is_excluded_column_note(note)]  # those have a table
    warnings = [note for note in notes if is_target_leak_note(note)]
    result_variables = data.result and {
        "headline": summary_text.describe_picked_model(data),
        "picked_row_number": list(data.front).index(data.pick) + 1,
        "has_students": any(result.is_student for result in data.front.values()),
        "equation": assemble_equation(data.picked_predictions.model, MAX_EQUATION_WEIGHTS),
        "subset_note": describe_subsets(data.storage, data.pick),
        "paragraphs": summary_text.describe_result(data),
        "is_refitted": data.result.get("refit", data.settings["refit"]) and data.metadata["scoring"] == "holdout",
        "sampling_noise": _describe_sampling_noise(data),
    }
    return _render_template(
        "report.html",
        study_name=data.storage.name,
        task=summary_text.describe_task(data),
        header_items=list(_iter_header_items(data)),
        state_warning=summary_text.describe_unfinished_state(data),
        error_label=data.error_label + " of the standardised targets" * data.has_standardized_errors,
        warnings=[translate_message(warning, user_texts) for warning in warnings[:MAX_NOTES]],
        target_ranges=list(summary_text.describe_target_ranges(data)),
        large_sample_steps=_list_large_sample_steps(data),
        notes=[translate_message(note, user_texts) for note in notes[:MAX_NOTES]],
        charts=add_narrow_variants(data, charts),
        tables=build_tables(data),
        reproduction=build_reproduction_guide(data),
        script=script,
        content_security_policy=_build_content_security_policy(script),
        **result_variables,
    )


def render_notebook_view(data: ReportData) -> str:
    """The figures are embedded as images, which every front end displays and whose styles cannot leak into it."""
    images = [
        ("data:image/svg+xml;base64," + base64.b64encode(chart.svg.encode()).decode(), chart.caption)
        for chart in sorted(render_charts(data, NOTEBOOK_CHART_NAMES).values(), key=lambda chart: chart.is_wide)
    ]
    return _render_template(
        "notebook.html",
        study_name=data.storage.name,
        task=summary_text.describe_task(data),
        paragraphs=summary_text.describe_study(data),
        model_table=data.result and build_model_table(data),
        images=images,
    )
