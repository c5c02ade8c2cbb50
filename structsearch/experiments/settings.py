"""The settings of `train` and `compare`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from structsearch.network.activations import HIDDEN_ACTIVATIONS
from structsearch.settings import (
    REPEATED,
    ColumnSettings,
    FileSettings,
    MethodSettings,
    OneOf,
    SettingsModel,
    declare_option,
)
from structsearch.training.initializers import INITIALIZERS
from structsearch.training.losses import LOSSES
from structsearch.training.trainers import TRAINERS


def _split_items(value: Any) -> Any:
    """Return the items of `value`: a comma-separated string, or a list of such strings."""
    parts = value if isinstance(value, list | tuple) else [value]
    return [item.strip() for part in parts for item in str(part).split(",")]


def _parse_layer_sizes(value: Any) -> Any:
    return () if _split_items(value) == ["0"] else _split_items(value)


LayerSizes = Annotated[tuple[Annotated[int, Field(ge=1, le=100_000)], ...], BeforeValidator(_parse_layer_sizes)]
ChoiceList = Annotated[tuple[str, ...], BeforeValidator(_split_items), REPEATED]


class TrainSettings(FileSettings, MethodSettings, ColumnSettings):
    """The options of `train`."""

    hidden: LayerSizes = declare_option(
        "The units in each hidden layer, such as 10,5; 0 for none. Default: 10.", (10,), "UNITS", max_length=100
    )
    epochs: int | None = declare_option("The maximum number of epochs. Default: the trainer's own.", ge=1)


class CompareSettings(SettingsModel):
    """What `compare` takes in addition to, or instead of, the options of `train`."""

    trainer: Annotated[ChoiceList, OneOf(TRAINERS)] = declare_option("The training methods, comma-separated.", ())
    init: Annotated[ChoiceList, OneOf(INITIALIZERS)] = declare_option("The weight initializers, comma-separated.", ())
    activation: Annotated[ChoiceList, OneOf(HIDDEN_ACTIVATIONS)] = declare_option(
        "The activation functions, comma-separated.", ()
    )
    loss: Annotated[ChoiceList, OneOf(LOSSES)] = declare_option("The losses, comma-separated.", ())
    repeats: int = declare_option(
        "Runs of each method, with the seeds from --seed on. Default: 10.", 10, ge=1, le=10_000
    )
    jobs: int | None = declare_option("Workers. Default: all cores.", ge=1, le=1024)
