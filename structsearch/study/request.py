"""The validated arguments of a new study.

Heavy modules are imported where they are used, so that the worker processes can start before they are loaded.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from structsearch.atomic_write import PathLike
from structsearch.settings import Settings
from structsearch.storage.base import InMemoryStorage, StudyStorage
from structsearch.stored_keys import SerializedDict
from structsearch.study.study_file import is_study_file, read_study_file

if TYPE_CHECKING:
    from structsearch.preparation.problem import Problem
    from structsearch.storage.connection import Database

MAX_DEFAULT_NAME_LENGTH = 190  # leaves room for the numeric suffix that makes a name unique
_INVALID_NAME_CHARACTER = re.compile(r"[\\\x00-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True, eq=False)
class StudyRequest:
    data: Any
    test_data: Any
    database_location: PathLike | None
    settings: Settings
    study_file: PathLike | None = None
    cv: Any = None  # a scikit-learn splitter, or what else its `cv` parameters take

    @classmethod
    def from_arguments(
        cls, data: Any, test_data: Any, database_location: PathLike | None, options: dict[str, Any]
    ) -> Self:
        """Validate `options`. If `data` is a study file, the other arguments override its values."""
        if not is_study_file(data):
            return cls(data, test_data, database_location, Settings.from_options(options))
        file_options = read_study_file(data)
        table_path, test_path, file_location = (file_options.pop(key, None) for key in ("data", "test", "storage"))
        return cls(
            data=table_path,
            test_data=test_path if test_data is None else test_data,
            database_location=database_location or file_location,
            settings=Settings.from_options(
                Settings.normalize_options(file_options) | Settings.normalize_options(options)
            ),
            study_file=data,
        )

    @property
    def study_name(self) -> str:
        """The option `study`, or else the stem of the study file or of the table's file."""
        source = self.study_file or self.data
        stem = Path(source).stem if isinstance(source, str | os.PathLike) else ""
        default_name = _INVALID_NAME_CHARACTER.sub("_", stem).strip(". ")[:MAX_DEFAULT_NAME_LENGTH]
        return self.settings.study or default_name or "study"

    def open_database(self) -> Database:
        from structsearch.storage.connection import Database

        return Database(self.database_location)

    def prepare_documents(self, provenance: SerializedDict) -> tuple[Problem, dict[str, SerializedDict]]:
        """Read and validate the table. Return its problem and the study's initial documents."""
        from structsearch.pipeline.context import validate_search_settings
        from structsearch.preparation.problem import prepare_problem
        from structsearch.study.creation import build_initial_documents

        problem = prepare_problem(self.data, self.settings, self.settings.read_options, self.test_data, self.cv)
        validate_search_settings(self.settings, problem.search_dataset)
        return problem, build_initial_documents(problem, self.settings, provenance)

    def create_storage(self, *, use_database: bool, will_run: bool) -> tuple[Problem, StudyStorage]:
        """Read and validate the table, and only then write the study's initial documents.

        If `will_run`, the caller gets the lease of a study in a database. Otherwise the source files count as
        temporary, and their paths are not recorded.
        """
        from structsearch.study.creation import build_provenance

        settings = self.settings
        if use_database:
            from structsearch.storage import studies

            database = self.open_database()
            studies.require_available_name(database, settings.study)
        provenance = build_provenance(not will_run, data=self.data, test=self.test_data, study_file=self.study_file)
        problem, documents = self.prepare_documents(provenance)
        if use_database:
            return problem, studies.create_study(
                database, self.study_name, documents, deduplicate_name=not settings.study, acquire_lease=will_run
            )
        storage = InMemoryStorage(self.study_name)
        storage.write(documents)
        return problem, storage
