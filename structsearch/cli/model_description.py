"""Formats one point of the Pareto front as the text that `show --pick` prints."""

from structsearch.api.scores import MAX_EQUATION_WEIGHTS, assemble_equation, describe_subsets, format_score_cells
from structsearch.api.studies import Study
from structsearch.cli.result import format_command
from structsearch.cli.terminal import format_table
from structsearch.formatting import format_count


def format_model_description(study: Study, pick: str) -> str:
    cells, model = format_score_cells(study.score_records(pick)), study.model(pick)
    sections = [
        f"{pick} of '{study.name}': {model.structure}, {format_count(model.weights, 'weight')}, "
        f"reading {', '.join(model.required_inputs) or 'no input column'}",
        format_table(cells, left_aligned=(0, 1, 2)),
        describe_subsets(study.storage, pick),
    ]
    if equation := assemble_equation(model, MAX_EQUATION_WEIGHTS):
        sections += ["\n".join(equation.equations), "\n".join(equation.notes)]
    else:
        command = format_command("export", study, "--pick", pick, "-o", "model.txt")
        sections.append(f"For its equations and weight tables: {command}")
    return "\n\n".join(sections)
