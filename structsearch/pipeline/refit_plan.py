"""The structures that a finished study has selected, as plain data from which `refit` trains them on other rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from structsearch.data.schema import Schema
from structsearch.data.timeseries.spec import INPUT_KINDS
from structsearch.errors import InputError
from structsearch.fitting.config import CandidateConfig
from structsearch.pipeline.model_selection import ModelSelection
from structsearch.selection.rules import MODEL_NAMES
from structsearch.selection.trial import Trial
from structsearch.storage.base import StudyStorage
from structsearch.stored_keys import SerializedDict

type MemberWeights = dict[int, float]  # by the index of a configuration in `RefitPlan.configs`


@dataclass(frozen=True)
class StudentPlan:
    configs: tuple[CandidateConfig, ...]  # each continues from the one before, and the last is the student's own
    row_count: int  # of the labeled sample

    def to_dict(self) -> SerializedDict:
        return {"configs": [config.to_dict() for config in self.configs], "row_count": self.row_count}

    @classmethod
    def from_dict(cls, document: SerializedDict) -> StudentPlan:
        return cls(tuple(map(CandidateConfig.from_dict, document["configs"])), document["row_count"])


@dataclass(frozen=True)
class RefitPlan:
    configs: tuple[CandidateConfig, ...]  # of the directly trained networks, the linear one first
    networks: dict[str, int]  # the index in `configs` of each model that is a single network, by name
    ensembles: dict[str, MemberWeights]
    students: dict[str, StudentPlan]
    teacher: MemberWeights  # empty without students

    def to_dict(self) -> SerializedDict:
        return {
            "configs": [config.to_dict() for config in self.configs],
            "networks": self.networks,
            "ensembles": {name: list(map(list, weights.items())) for name, weights in self.ensembles.items()},
            "students": {name: student.to_dict() for name, student in self.students.items()},
            "teacher": list(map(list, self.teacher.items())),
        }

    @classmethod
    def from_dict(cls, document: SerializedDict) -> RefitPlan:
        return cls(
            configs=tuple(map(CandidateConfig.from_dict, document["configs"])),
            networks=document["networks"],
            ensembles={name: dict(pairs) for name, pairs in document["ensembles"].items()},
            students={name: StudentPlan.from_dict(student) for name, student in document["students"].items()},
            teacher=dict(document["teacher"]),
        )

    def map_columns(self, old_schema: Schema, new_schema: Schema) -> RefitPlan:
        """Return the plan with the column indices of `new_schema` in place of those of `old_schema`."""
        index_map = _match_columns(old_schema, new_schema)

        def map_indices(indices: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(dict.fromkeys(index_map[index] for index in indices if index in index_map))

        def map_config(config: CandidateConfig) -> CandidateConfig:
            columns = config.columns and map_indices(config.columns)
            return replace(config, columns=columns, trend_columns=map_indices(config.trend_columns))

        students = {
            name: replace(student, configs=tuple(map(map_config, student.configs)))
            for name, student in self.students.items()
        }
        return replace(self, configs=tuple(map(map_config, self.configs)), students=students)


def _match_columns(old_schema: Schema, new_schema: Schema) -> dict[int, int]:
    """Return the new index of each old column. A derived feature gets the one of its kind with the nearest span.

    The spans of trends and moving averages follow a series' duration, and a seasonal period is estimated from it.
    """
    new_indices = {column.name: index for index, column in enumerate(new_schema.inputs)}
    for column in old_schema.inputs:
        if column.name not in new_indices:
            raise InputError(f"'{column.name}' is an input of the study, but is not usable in the new table.")
    index_map = {index: new_indices[column.name] for index, column in enumerate(old_schema.inputs)}
    if not (old_schema.series_spec and new_schema.series_spec):
        return index_map
    for old_index, old in enumerate(old_schema.series_spec.derived_features, len(old_schema.inputs)):
        source = index_map[old.source] if old.kind in INPUT_KINDS else old.source
        distances = {
            new_index: abs(new.span - old.span)
            for new_index, new in enumerate(new_schema.series_spec.derived_features, len(new_schema.inputs))
            if (new.kind, new.source) == (old.kind, source)
        }
        if distances:
            index_map[old_index] = min(distances, key=distances.__getitem__)
    return index_map


def serialize_distillation(selection: ModelSelection) -> SerializedDict:
    """Return the teacher and the selected students, which the trials do not record, for the document "finals"."""
    students = {
        name: StudentPlan(tuple(job.configs), job.row_count).to_dict()
        for name, candidate in selection.selected.items()
        if (job := candidate.distillation_job)
    }
    members = selection.teacher.weighted_members if selection.teacher and students else []
    return {"students": students, "teacher": [[member.trial.number, weight] for member, weight in members]}


def _get_member_weights(trial: Trial) -> dict[int, float]:
    return {member["trial"]: member["share"] for member in trial.attributes["members"]}


def extract_refit_plan(storage: StudyStorage) -> RefitPlan:
    """Return the plan of a study that has a result. Format 1 has no students and no other points of the front."""
    result, finals = storage["result"], storage["finals"]
    entries = {name: result[name] for name in MODEL_NAMES}
    # A point that was merged by gauge is selected again from each gauge's own candidates.
    entries |= {point["name"]: point for point in result.get("pareto_front", ()) if not point.get("merged_by_gauge")}
    students = {name: StudentPlan.from_dict(student) for name, student in finals.get("students", {}).items()}
    trials = {name: storage.trials[entry["trial"]] for name, entry in entries.items() if name not in students}
    networks = {name: trial.number for name, trial in trials.items() if trial.config}
    ensembles = {name: _get_member_weights(trial) for name, trial in trials.items() if not trial.config}
    teacher = dict(finals.get("teacher", ()))
    numbers = sorted(set(networks.values()).union(teacher, *ensembles.values()))

    def renumber_members(weights: Mapping[int, float]) -> MemberWeights:
        return {numbers.index(number): weight for number, weight in weights.items()}

    return RefitPlan(
        configs=tuple(config for number in numbers if (config := storage.trials[number].config)),
        networks={name: numbers.index(number) for name, number in networks.items()},
        ensembles={name: renumber_members(weights) for name, weights in ensembles.items()},
        students=students,
        teacher=renumber_members(teacher),
    )
