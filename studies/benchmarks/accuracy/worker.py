"""The process of one contender on one split. It reads job.pickle in the given directory, and writes rows.json there."""

import importlib
import json
import pickle
import sys
import time
from pathlib import Path

from .contenders import BASELINE, CONTENDERS, Problem
from .scoring import score_classes, score_values


def main(directory: Path, start_time: float) -> None:
    name, train, test, targets, task, seed, checkout = pickle.loads((directory / "job.pickle").read_bytes())
    contender = CONTENDERS[name]
    if name == BASELINE:
        sys.path.insert(0, str(checkout))
    module = importlib.import_module(f"{__package__}.contenders.{contender.module}")
    problem = Problem(train, targets, task, seed, start_time)
    rows = []
    for fitted in module.fit_models(problem, contender):
        predicted = fitted.predict(test.drop(columns=targets))
        if fitted.classes is None:
            scores = score_values(predicted, test[targets], train)
        else:
            scores = score_classes(predicted, fitted.classes, test[targets[0]])
        rows.append(
            {
                "model": fitted.model,
                **scores,
                "seconds": round(fitted.seconds, 2),
                "peak_megabytes": round(fitted.peak_megabytes),
                "weights": fitted.weights,
                # Well under 1 means that something else was using the core, and a time-limited run should be repeated.
                "core_share": round(time.process_time() / problem.get_elapsed_seconds(), 2),
                "description": fitted.description,
            }
        )
    (directory / "rows.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
