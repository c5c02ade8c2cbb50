"""The results as Markdown, a section for each target."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from .pairing import compute_geometric_mean, compute_paired_means
from .tables import SYNTHETIC_KIND, TABLES

TARGET_RMSE = {
    "yacht": 0.30,
    "energy": 0.32,
    "concrete": 3.9,
    "wine": 0.61,
    "kin8nm": 0.063,
    "naval": 2e-5,
    "power": 3.19,
    "protein": 3.45,
}
# Test error of the best single run in Prechelt's Proben1 report (1994).
PROBEN1_PERCENT = {
    "cancer": 1.15,
    "card": 13.95,
    "diabetes": 25.0,
    "gene": 13.37,
    "glass": 32.08,
    "heart": 20.0,
    "horse": 26.37,
    "soybean": 8.82,
    "thyroid": 2.0,
}
MIN_CORE_UTILIZATION = 0.85
HEADINGS = {"error": "error", "seconds": "CPU s", "peak_megabytes": "MB", "weights": "weights"}


class Comparison(NamedTuple):
    title: str
    model: str
    peer_model: str
    limits: dict[str, float]  # on the geometric mean of model / peer, by measure
    median_limit: float | None = None  # on the median of the error ratios
    worst_limit: float | None = None  # on their maximum


COMPARISONS = [
    Comparison("Against another checkout", "best-default", "best-release", {"error": 0.97, "seconds": 0.75}),
    Comparison("Time to the best network", "best-no-students", "best-release", {"error": 0.97, "seconds": 0.5}),
    Comparison("The small network against the best", "compact-default", "best-default", {"error": 1.05}, 1.02),
    Comparison("The small network against CatBoost", "compact-default", "catboost", {}, 0.93),
    Comparison("The best network against CatBoost", "best-default", "catboost", {}),
    Comparison("Half of CatBoost's time", "best-half-catboost", "catboost", {}, 0.93, 1.05),
    Comparison("The best network against RealMLP", "best-default", "realmlp", {}),
    Comparison("The small network against another checkout's", "compact-default", "compact-release", {}),
    Comparison("Equal time, against the tuned MLP", "best-20", "mlp-20", {"error": 0.9}),
    Comparison("A tenth of the time", "best-6", "mlp-60", {"error": 1}),
    Comparison("A tenth of the weights, at 20 s", "compact-20", "mlp-20", {"error": 1, "weights": 0.1}),
    Comparison("A tenth of the weights, by default", "compact-default", "mlp-60", {"error": 1, "weights": 0.1}),
]


def summarize_results(results: pd.DataFrame, operon_scores: pd.Series) -> str:
    sections = {
        "UCI tables, default settings (test RMSE)": _format_uci_section(results),
        "Proben1, the report's split (test error in %)": _format_proben1_section(results),
        **{comparison.title: _format_comparison(results, comparison) for comparison in COMPARISONS},
        "At most 100 weights, against Operon (median test R²)": _format_operon_section(results, operon_scores),
        "Runs that had to share their core": _format_contended_runs(results),
    }
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items() if text)


def _format_uci_section(results: pd.DataFrame) -> str:
    means = compute_paired_means(results, ["best-default"]).droplevel("model")
    rows = []
    for name, target in TARGET_RMSE.items():
        if name in means.index:
            table_means = means.loc[name]
            rows.append(
                [
                    name,
                    table_means["splits"],
                    target,
                    *table_means[list(HEADINGS)],
                    _format_verdict(table_means["error"] <= target),
                ]
            )
    return format_markdown_table(["table", "splits", "target", *HEADINGS.values(), "outcome"], rows)


def _format_proben1_section(results: pd.DataFrame) -> str:
    rows = results[(results["split"] == 0) & results["table"].isin(PROBEN1_PERCENT)]
    if rows.empty:
        return ""
    percent = 100 * rows.pivot(index="table", columns="model", values="error_rate")
    percent.insert(0, "report", pd.Series(PROBEN1_PERCENT))
    percent.loc["mean"] = percent.mean(skipna=False)
    return format_markdown_table(["table", *percent.columns], percent.itertuples())


def _format_comparison(results: pd.DataFrame, comparison: Comparison) -> str:
    means = compute_paired_means(results, [comparison.model, comparison.peer_model])
    if means.empty:
        return ""
    names = [name for name in TABLES if name in means.index]
    model_means, peer_means = (
        means.xs(model, level="model").loc[names] for model in (comparison.model, comparison.peer_model)
    )
    ratios = (model_means / peer_means)[list(HEADINGS)]
    rows = [
        [name, TABLES[name].kind, TABLES[name].half, model_means["splits"][name], ratios["error"][name]]
        + [
            f"{_format_cell(model_means[measure][name])} / {_format_cell(peer_means[measure][name])}"
            for measure in HEADINGS
        ]
        for name in names
    ]
    by_table = format_markdown_table(["table", "kind", "half", "splits", "error ratio", *HEADINGS.values()], rows)
    by_half = _format_ratios_by_half(ratios, comparison)
    return f"`{comparison.model}` / `{comparison.peer_model}`\n\n{by_table}\n\n{by_half}"


def _format_ratios_by_half(ratios: pd.DataFrame, comparison: Comparison) -> str:
    """Synthetic tables favor networks, so the real ones also get a row of their own."""
    tables = [TABLES[name] for name in ratios.index]
    subsets = {half: ratios[[table.half == half for table in tables]] for half in ("tune", "confirm")}
    if any(table.kind == SYNTHETIC_KIND for table in tables):
        subsets["real"] = ratios[[table.kind != SYNTHETIC_KIND for table in tables]]
    limits = {f"mean {HEADINGS[measure]}": limit for measure, limit in comparison.limits.items()}
    limits |= {"median error": comparison.median_limit, "worst error": comparison.worst_limit}
    rows = []
    for name, subset in (subsets | {"all": ratios}).items():
        if not subset.empty:
            row = {"ratios": name, "tables": len(subset), "won": (subset["error"] < 1).sum()}
            row |= {f"mean {HEADINGS[measure]}": mean for measure, mean in compute_geometric_mean(subset).items()}
            row |= {"median error": subset["error"].median(), "worst error": subset["error"].max()}
            row |= {"median CPU s": subset["seconds"].median()}
            row |= {f"{key} ≤ {limit}": _format_verdict(row[key] <= limit) for key, limit in limits.items() if limit}
            rows.append(row)
    return format_markdown_table(list(rows[0]), (row.values() for row in rows)) + "\n\nMeans are geometric."


def _format_operon_section(results: pd.DataFrame, operon_scores: pd.Series) -> str:
    runs = results[(results["model"] == "best-100-weights") & results["table"].isin(operon_scores.index)]
    if runs.empty:
        return ""
    scores = runs.groupby("table").agg(
        splits=("split", "size"), weights=("weights", "max"), ours=("r_squared", "median")
    )
    scores["Operon"] = operon_scores
    is_matched = scores["ours"] >= scores["Operon"]
    is_synthetic = scores.index.map(lambda name: TABLES[name].kind == SYNTHETIC_KIND).to_numpy(bool)
    by_table = scores.round(4).astype(str).assign(outcome=is_matched.map(_format_verdict))
    return (
        f"{format_markdown_table(['table', *by_table.columns], by_table.itertuples())}\n\n"
        f"At least Operon's R² on {is_matched[~is_synthetic].sum()} of {(~is_synthetic).sum()} real tables and "
        f"{is_matched[is_synthetic].sum()} of {is_synthetic.sum()} synthetic ones. "
        f"Five of every six: {_format_verdict(6 * is_matched.sum() >= 5 * len(scores))}. "
        "Operon's median is over all ten splits, with all training rows."
    )


def _format_contended_runs(results: pd.DataFrame) -> str:
    columns = ["contender", "table", "split", "core_share"]
    runs = results[results["core_share"] < MIN_CORE_UTILIZATION].drop_duplicates(columns[:3])
    return format_markdown_table(columns, runs[columns].itertuples(index=False))


def _format_verdict(is_met: bool) -> str:
    return "met" if is_met else "missed"


def format_markdown_table(headings: list[str], rows: Iterable[Iterable[object]]) -> str:
    body = [[_format_cell(value) for value in row] for row in rows]
    lines = [headings, ["---"] * len(headings), *body] if body else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _format_cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    if pd.isna(value):
        return "–"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
