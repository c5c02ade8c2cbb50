"""The request for a study that trains the structures of an earlier study on another table."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, override

import numpy as np

from structsearch.errors import InputError
from structsearch.formatting import format_count
from structsearch.settings import RefitSettings, Settings
from structsearch.storage.base import StudyStateError, StudyStorage
from structsearch.stored_keys import SerializedDict
from structsearch.study.request import StudyRequest
from structsearch.study.summary import load_model

if TYPE_CHECKING:
    from structsearch.preparation.problem import Problem
    from structsearch.storage.connection import Database


@dataclass(frozen=True, eq=False, kw_only=True)
class RefitRequest(StudyRequest):
    source: StudyStorage  # the earlier study, which is only read
    explicit_options: SerializedDict

    @classmethod
    def from_study(cls, source: StudyStorage, data: Any, test_data: Any, options: dict[str, Any]) -> RefitRequest:
        """Validate `options`. The other settings are those of `source`, without its name and its limits."""
        overrides = RefitSettings.from_options(options).model_dump(exclude_unset=True)
        if source.get("result") is None:
            raise StudyStateError(
                f"The study '{source.name}' has not selected its structures yet. Wait for it, or resume it."
            )
        inherited = source["settings"] | {"study": None, "trials": None, "time_limit": None}
        settings = Settings.from_options(inherited | overrides)
        overrides.pop("dask", None)  # an address is never stored
        return cls(data, test_data, None, settings, source=source, explicit_options=overrides)

    @override
    def open_database(self) -> Database:
        from structsearch.storage.database import DatabaseStorage

        assert isinstance(self.source, DatabaseStorage)
        return self.source.database

    @property
    @override
    def study_name(self) -> str:
        """The option `study`, or else the earlier study's name, to which the database adds a number."""
        return self.settings.study or self.source.name

    @override
    def prepare_documents(self, provenance: SerializedDict) -> tuple[Problem, dict[str, SerializedDict]]:
        from structsearch.data.schema import Schema
        from structsearch.data.timeseries.time_column import move_time_index
        from structsearch.io import read_table
        from structsearch.pipeline.refit_plan import extract_refit_plan
        from structsearch.study.new_rows import describe_disagreements, find_new_rows

        source, settings = self.source, self.settings
        old_schema = Schema.from_dict(source["outline"]["schema"])
        table = read_table(
            move_time_index(self.data, settings.time_column),
            settings.read_options,
            label_columns=old_schema.text_columns,
            numeric_columns=old_schema.numeric_columns,
        )
        table.require_columns([*old_schema.input_codes, *old_schema.targets.names])

        # The task and the columns are fixed, since inferring them from other rows could give another result.
        input_names = [name for name in old_schema.input_codes if name != settings.group or name in settings.input]
        fixed_options = {
            "task": old_schema.task,
            "input": input_names,
            "categorical": [name for name in input_names if old_schema.input_codes[name] is not None],
            "ignore": [name for name in settings.ignore if name in table.frame],
        }
        fixed_request = replace(self, settings=Settings.from_options(settings.model_dump() | fixed_options))
        problem, documents = StudyRequest.prepare_documents(fixed_request, provenance | {"source_study": source.name})
        if len(problem.schema.targets.circular_indices) != len(old_schema.targets.circular_indices):
            raise InputError("A target is an angle in only one of the two tables. Search again with the new rows.")

        plan = extract_refit_plan(source).map_columns(old_schema, problem.schema)
        used_indices = problem.source_row_indices[: problem.search_row_count if problem.scoring == "test" else None]
        new_indices = np.intersect1d(used_indices, find_new_rows(old_schema, source["problem"], table))
        warnings = list(describe_disagreements(load_model(source), source.name, table, new_indices))
        record = {"name": source.name, "new_rows": len(new_indices), "warnings": warnings}
        note = f"Refitting the structures of '{source.name}', with {format_count(len(new_indices), 'new row')}."
        documents["refit_plan"] = plan.to_dict() | {"source_study": record}
        documents["outline"]["notes"] = (*problem.notes, note)
        documents["origin"]["options"] = self.explicit_options
        return problem, documents
