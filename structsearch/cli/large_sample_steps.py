"""The steps of the large-sample method, as `run` and `show` print them when `--strategy` names it."""

from structsearch.api.summaries import Summary, describe_merges, describe_setup, tabulate_sizes
from structsearch.cli.terminal import format_table


def format_large_sample_steps(summary: Summary) -> str:
    record = summary["large_sample"]
    if not record or "large-sample" not in summary["strategies"]:
        return ""
    size_table = format_table(tabulate_sizes(record), left_aligned=())
    return "\n".join(["The large-sample method", *describe_setup(record), size_table, *describe_merges(record)])
