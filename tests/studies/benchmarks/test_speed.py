from click.testing import CliRunner

from studies.benchmarks.speed.__main__ import main
from studies.benchmarks.speed.measurements import LimitTerm, Measurement, format_markdown


def test_rows_are_ranked_by_their_fraction_of_their_limit():
    slow = Measurement("report", "Python", 1.5, [LimitTerm(3.0)], "large")
    missed = Measurement("show", "service", 0.05, [LimitTerm(0.01), LimitTerm(0.02, "Python", 1.5)], "small")
    assert format_markdown([slow, missed]).splitlines()[2:] == [
        "| show | service | small | 50 ms | 10 ms + 1.5 × Python (20 ms) | 2.50 | 1.25 |",
        "| report | Python | large | 1.5 s | 3 s |  | 0.50 |",
    ]


def test_one_feature_is_timed_through_each_interface_that_offers_it():
    lines = CliRunner().invoke(main, ["read", "--size", "small"], catch_exceptions=False).stdout.strip().splitlines()
    assert sorted(line.split(" | ")[1] for line in lines[2:]) == ["Python", "service"]
