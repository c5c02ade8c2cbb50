"""The settings of a search, declared once for the command line, study files, Python and the service."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from structsearch.errors import InputError, make_unknown_name_error
from structsearch.network.activations import HIDDEN_ACTIVATIONS
from structsearch.training.initializers import INITIALIZERS
from structsearch.training.losses import LOSSES
from structsearch.training.option_checks import require_applicable_options
from structsearch.training.stopping import STOPPING_RULES
from structsearch.training.trainers import TRAINERS

if TYPE_CHECKING:
    from structsearch.io import ReadOptions

SECONDS_PER_UNIT = {None: 1, "s": 1, "m": 60, "min": 60, "h": 3600}
MONOTONE_SIGNS = {"increasing": 1, "decreasing": -1}
# The field of `CandidateConfig` that each training option overrides.
CONFIG_FIELDS_BY_OPTION = {
    "trainer": "trainer",
    "init": "initializer",
    "activation": "activation",
    "loss": "loss",
    "stop": "stopping_rule",
    "rate": "learning_rate",
    "momentum": "momentum",
    "decay": "weight_decay",
    "temperature": "temperature",
    "damping": "initial_damping",
    "theta": "damping_factor",
    "alpha": "damping_exponent",
}


@dataclass(frozen=True)
class OneOf:
    """Marks a setting whose value must be one of `names`. Validation and the option's help both read it."""

    names: Collection[str]


def _format_pair(name: Any, value: Any) -> str:
    """Return one entry of a mapping as the command line spells it: NAME=VALUE, or NAME=LOW:HIGH for a sequence."""
    parts = value if isinstance(value, list | tuple) else (None, None) if value is None else (value,)
    return f"{name}=" + ":".join("" if part is None else str(part) for part in parts)


def _to_string_tuple(value: Any) -> Any:
    if isinstance(value, Mapping):
        value = [_format_pair(*pair) for pair in value.items()]
    values = () if value is None else (value,) if isinstance(value, str | int) else value
    return tuple(dict.fromkeys(map(str, values))) if isinstance(values, Collection) else values


def _parse_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(s|m|min|h)?\s*", value.lower())
    if not match:
        raise ValueError("write a time such as 90, 90s, 5m or 2h")
    return float(match[1]) * SECONDS_PER_UNIT[match[2]]


def _parse_target_range(text: str) -> tuple[str, tuple[float | None, float | None]]:
    name, _, limits = text.rpartition("=")
    try:
        low, high = (float(part) if part.strip() else None for part in limits.split(":"))
    except ValueError:
        name = ""
    if not name:
        raise InputError(f"--target-range cannot be {text!r}. Write COL=LOW:HIGH, such as yield=0:100 or depth=0:.")
    if not (-math.inf if low is None else low) < (math.inf if high is None else high):
        raise InputError(f"--target-range cannot be {text!r}: LOW must be less than HIGH.")
    return name, (None if low == -math.inf else low, None if high == math.inf else high)


def _parse_monotone(text: str) -> tuple[str, int]:
    name, _, direction = text.rpartition("=")
    if not name or direction not in MONOTONE_SIGNS:
        raise InputError(f"--monotone cannot be {text!r}. Write COL=increasing or COL=decreasing.")
    return name, MONOTONE_SIGNS[direction]


def _parse_class_cost(text: str) -> tuple[str, float]:
    label, _, number = text.rpartition("=")
    try:
        cost = float(number)
    except ValueError:
        label = ""
    if not label:
        raise InputError(f"--class-cost cannot be {text!r}. Write LABEL=COST, such as fault=20.")
    if not 1e-9 <= cost <= 1e9:
        raise InputError(f"--class-cost cannot be {text!r}: COST must be a positive number from 1e-9 to 1e9.")
    return label, cost


REPEATED = BeforeValidator(_to_string_tuple)  # marks an option that may be given several times
StringTuple = Annotated[tuple[str, ...], REPEATED]
Seconds = Annotated[float | None, BeforeValidator(_parse_seconds)]


def format_option_name(field: str) -> str:
    return "--" + field.replace("_", "-")


def declare_option(description: str, default: Any = None, metavar: str | None = None, **limits: Any) -> Any:
    """Return the pydantic field of an option. `limits` are the constraints of `Field`, such as `ge`."""
    return Field(default, description=description, json_schema_extra={"metavar": metavar}, **limits)


class SettingsModel(BaseModel):
    """The base class of a frozen group of options."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @classmethod
    def from_options(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`. Raises InputError for the first invalid option."""
        try:
            return cls.model_validate(cls.normalize_options(values))
        except ValidationError as error:
            detail = error.errors()[0]
            cause = detail.get("ctx", {}).get("error")
            if isinstance(cause, InputError):
                raise cause from None
            name = str(detail["loc"][0]) if detail["loc"] else "no_refit"
            if detail["type"] == "extra_forbidden":
                raise make_unknown_name_error("option", name, cls.model_fields) from None
            raise InputError(
                f"{format_option_name(name)} cannot be {detail['input']!r}: {cause or detail['msg'].lower()}."
            ) from None

    @classmethod
    def normalize_options(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Convert command-line spellings (`time-limit`, `no-refit`) to field names, and drop options that are None."""
        options = {str(name).replace("-", "_"): value for name, value in values.items()}
        for name, field in cls.model_fields.items():
            if field.default is True and (negated := options.pop(f"no_{name}", None)) is not None:
                options[name] = not TypeAdapter(bool).validate_python(negated)
        return {name: value for name, value in options.items() if value is not None or name not in cls.model_fields}

    @model_validator(mode="after")
    def _validate_choices(self) -> Self:
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            for marker in field.metadata:
                for item in value if isinstance(value, tuple) else (value,):
                    if isinstance(marker, OneOf) and item is not None and item not in marker.names:
                        raise make_unknown_name_error(format_option_name(name), item, marker.names)
        return self


def describe_fields(model: type[SettingsModel]) -> dict[str, dict[str, Any]]:
    """Return a flat JSON schema for each field of `model`, with the allowed values in `enum`."""
    schemas = {}
    for name, nested_schema in model.model_json_schema()["properties"].items():
        schema = nested_schema.pop("anyOf", [{}])[0] | nested_schema
        for marker in model.model_fields[name].metadata:
            if isinstance(marker, OneOf):
                schema["enum"] = list(marker.names)
        schemas[name] = schema
    return schemas


class FileSettings(SettingsModel):
    """The options that override the detected format of a file."""

    sheet: str | None = declare_option("The workbook's sheet.", metavar="NAME")
    header_row: int | None = declare_option("The row that holds the column names, counted from 1; 0 for none.", ge=0)
    encoding: str | None = declare_option("The text's encoding, such as gbk.", metavar="NAME")
    delimiter: str | None = declare_option("The character between cells.", metavar="CHAR")
    decimal: Literal[".", ","] | None = declare_option("The decimal mark.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = declare_option("The order of day, month and year.")
    date_format: str | None = declare_option("The form of the dates, such as %d.%m.%Y.", metavar="FORMAT")
    first_data_row: int | None = declare_option("The row at which the data begin, counted from 1.", ge=1)
    transpose: bool = declare_option("The file has a column for each sample and a row for each variable.", False)

    @property
    def read_options(self) -> ReadOptions:
        from structsearch.io import ReadOptions

        return ReadOptions(**{field.name: getattr(self, field.name) for field in fields(ReadOptions)})


class ColumnSettings(SettingsModel):
    """The options that select the target and input columns."""

    target: StringTuple = declare_option("The column to predict.", (), "COL")
    task: Literal["regression", "classification"] | None = declare_option(
        "Default: classification for a text or two-valued target, or for integer codes that show no order."
    )
    target_range: StringTuple = declare_option(
        "The values that a target can take; either side may be empty. Default: the bounds that the rows show. "
        "COL=: leaves the target unbounded.",
        (),
        "COL=LOW:HIGH",
    )
    input: StringTuple = declare_option("Use only these columns.", (), "COL")
    ignore: StringTuple = declare_option("Leave these columns out.", (), "COL")
    categorical: StringTuple = declare_option("Read these columns of numbers as labels.", (), "COL")
    keep_outliers: bool = declare_option(
        "Train on every value as it is written, sentinel codes and gross errors included.", False
    )

    @property
    def target_bounds(self) -> dict[str, tuple[float | None, float | None]]:
        """The (low, high) of each target in `target_range`; None is unbounded."""
        return dict(map(_parse_target_range, self.target_range))

    @model_validator(mode="after")
    def _validate_targets(self) -> Self:
        if not self.target:
            raise InputError("Name the column to predict with --target.")
        for option, names in (("--input", self.input), ("--ignore", self.ignore)):
            if conflicts := [name for name in self.target if name in names]:
                raise InputError(f"'{conflicts[0]}' is given to both --target and {option}. Remove one of them.")
        for name in self.target_bounds:
            if name not in self.target:
                raise InputError(f"--target-range names '{name}', which is not a --target.")
        if len(self.target_bounds) < len(self.target_range):
            raise InputError("--target-range names a target twice. Give both limits at once, as COL=LOW:HIGH.")
        return self


class MethodSettings(SettingsModel):
    """The options that control how a network is trained."""

    trainer: Annotated[str | None, OneOf(TRAINERS)] = declare_option("The training method.")
    init: Annotated[str | None, OneOf(INITIALIZERS)] = declare_option("The weight initializer.")
    activation: Annotated[str | None, OneOf(HIDDEN_ACTIVATIONS)] = declare_option(
        "The hidden units' activation function."
    )
    loss: Annotated[str | None, OneOf(LOSSES)] = declare_option("The loss function.")
    stop: Annotated[str | None, OneOf(STOPPING_RULES)] = declare_option("The stopping rule of a training run.")
    goal: float | None = declare_option(
        "The training error at which to stop, in the target's units.", metavar="RMSE", ge=0
    )
    rate: float | None = declare_option("The learning rate. Default: the trainer's own.", gt=0, le=1000)
    momentum: float | None = declare_option("The weight of past updates. Default: 0.9.", ge=0, lt=1)
    decay: float | None = declare_option("The weight penalty; for bayes, a factor on the estimated one.", ge=0, le=1e9)
    temperature: float | None = declare_option(
        "Hidden units give f(x / T). Default: 1.", metavar="T", ge=0.001, le=1000
    )
    damping: float | None = declare_option(
        "The initial damping of lm and lm-variable. Default: 0.01 for each row.", gt=0, le=1e12
    )
    theta: float | None = declare_option("The damping factor of lm and lm-variable. Default: 4.", gt=1, le=1000)
    alpha: float | None = declare_option(
        "lm-variable's factor at the k-th try is 2^(k - alpha) * theta. Default: 0.5.", ge=0, le=1
    )
    seed: int = declare_option("The seed of every random choice. Default: 0.", 0, ge=0)

    @property
    def config_overrides(self) -> dict[str, Any]:
        """The training options that the user has set, by field name of `CandidateConfig`."""
        values = {field: getattr(self, option) for option, field in CONFIG_FIELDS_BY_OPTION.items()}
        return {field: value for field, value in values.items() if value is not None}


class RunSettings(SettingsModel):
    """The limits and the workers of one run of a study: the options that `resume` may change."""

    trials: int | None = declare_option("Try this many candidates.", ge=1, le=1_000_000)
    time_limit: Seconds = declare_option(
        "Search for this long (90, 90s, 5m, 2h), start-up and refit included.", metavar="T", gt=0, le=1e8
    )
    jobs: int | None = declare_option("The number of workers. Default: all cores.", ge=1, le=1024)
    dask: str | None = declare_option("Train on this Dask scheduler's workers.", metavar="ADDRESS")


class RefitSettings(FileSettings):
    """The options of `refit`. A reading option that is not given has the earlier study's value."""

    study: str | None = declare_option(
        "The new study's name. Default: the earlier one's, with a number.", metavar="NAME", min_length=1, max_length=200
    )
    jobs: int | None = RunSettings.model_fields["jobs"]  # type: ignore[assignment]
    dask: str | None = RunSettings.model_fields["dask"]  # type: ignore[assignment]


class Settings(FileSettings, RunSettings, MethodSettings, ColumnSettings):
    """The options of `run`."""

    holdout: float | None = declare_option(
        "The fraction of rows held out for the test score. Default: 0.15, or five outer folds below 300 rows.",
        metavar="FRACTION",
        ge=0,
        le=0.9,
    )
    refit: bool = declare_option(
        "After the score, refit on the held-out rows too (the default), or keep the weights that were scored.",
        True,
    )
    split: Literal["auto", "random", "group", "time"] = declare_option(
        "How rows are divided for scoring. Default: auto, from the evidence that rows depend on each other.", "auto"
    )
    group: str | None = declare_option("Rows with the same value stay on the same side of every split.", metavar="COL")
    fold_column: str | None = declare_option(
        "Your own cross-validation folds. Rows marked test give the final score.", metavar="COL"
    )
    weight_column: str | None = declare_option(
        "The weight of each row, in training, selection, scores and intervals.", metavar="COL"
    )
    metric: Literal["rmse", "mae", "mape", "log-loss", "roc-auc", "balanced-accuracy"] | None = declare_option(
        "The score that selection optimizes and the result leads with. Default: E ranks the candidates."
    )
    class_cost: StringTuple = declare_option(
        "The cost of missing this class; the others cost 1. Sets the decision rule.", (), "LABEL=COST"
    )
    time_column: str | None = declare_option("The dates of a monitoring series.", metavar="COL")
    horizon: int | None = declare_option(
        "With --time-column: use the target's past, and evaluate this many steps ahead.", ge=1
    )
    study: str | None = declare_option(
        "The study's name. Default: the file's.", metavar="NAME", min_length=1, max_length=200
    )
    strategy: StringTuple = declare_option("Run only these strategies.", (), "NAME")
    start: int | None = declare_option("The large-sample method's initial number of hidden units.", metavar="L0", ge=1)
    step: int | None = declare_option("The units that the large-sample method adds at a time.", metavar="D", ge=1)
    tolerance: float = declare_option(
        "The large-sample method's allowed relative gap between training and validation error. Default: 0.1.",
        0.1,
        "X",
        ge=0,
    )
    margin: float | None = declare_option(
        "A candidate is eligible if its validation error is within this fraction of the lowest; inf ranks by E alone. "
        "Default: one paired standard error, at most 0.02.",
        metavar="FRACTION",
        ge=0,
        allow_inf_nan=True,
    )
    max_weights: int | None = declare_option(
        "Return no network with more weights than this. Larger ones may be trained, as teachers.", ge=1
    )
    max_inputs: int | None = declare_option("Return no network that reads more of the columns than this.", ge=1)
    monotone: StringTuple = declare_option(
        "The prediction never falls (increasing) or never rises (decreasing) as this input grows.",
        (),
        "COL=increasing|decreasing",
    )
    plain: bool = declare_option("Only textbook networks: one hidden layer and nothing else.", False)
    round_size: int = declare_option(
        "Candidates in a round. Raise it to keep a cluster busy. Default: 12.", 12, ge=1, le=10_000
    )

    @property
    def monotone_signs(self) -> dict[str, int]:
        """1 for each increasing column in `monotone`, and -1 for each decreasing one."""
        return dict(map(_parse_monotone, self.monotone))

    @property
    def selection_margin(self) -> float | None:
        """`margin`, whose default is 0 under a `metric`: then the lowest validation error wins, and not E."""
        return 0.0 if self.margin is None and self.metric else self.margin

    @property
    def costs_by_label(self) -> dict[str, float]:
        """The cost of each class in `class_cost`."""
        return dict(map(_parse_class_cost, self.class_cost))

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if len(self.costs_by_label) < len(self.class_cost):
            raise InputError("--class-cost names a class twice. Give each class one cost.")
        if len(self.monotone_signs) < len(self.monotone):
            raise InputError("--monotone names a column twice. Give each column one direction.")
        if self.horizon and not self.time_column:
            raise InputError("--horizon needs --time-column, to know the order of the rows.")
        if self.study and (re.search(r"[/\\\x00-\x1f\x7f\ud800-\udfff]", self.study) or not self.study.strip(". ")):
            raise InputError(f"--study cannot be {self.study!r}. Choose a name without slashes or control characters.")
        if self.margin is not None and math.isnan(self.margin):
            raise InputError("--margin cannot be nan. Give a fraction such as 0.02, or inf.")
        require_applicable_options([self.trainer] if self.trainer else [], dict(self))
        return self
