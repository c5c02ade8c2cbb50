import compileall
import os

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("SCIPY_ARRAY_API", "1")  # scikit-learn skips one of its estimator checks without this

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Under PYTHONDONTWRITEBYTECODE, every process that a test starts would compile the package again."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(config.rootpath / "structsearch", quiet=1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A test that needs an outside program skips without it, except in CI, where all of them must be there."""
    report = yield
    allowed_reason = os.environ.get("STRUCTSEARCH_TEST_ALLOWED_SKIP")
    is_allowed = allowed_reason and allowed_reason in str(report.longrepr)
    is_skipped = report.skipped and not hasattr(report, "wasxfail")  # an expected failure has run
    if is_skipped and not is_allowed and os.environ.get("STRUCTSEARCH_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped, and nothing may skip here: {report.longrepr}"
    return report
