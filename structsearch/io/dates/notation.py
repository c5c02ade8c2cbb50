"""The metadata of a date column: its UTC offsets or time zone, and the format that the user declared."""

import datetime
from dataclasses import dataclass, field

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class DateNotation:
    """The UTC offset is a function of the instant, so it stays valid when rows are selected, sorted or appended."""

    date_format: str | None = None
    time_zone: datetime.tzinfo | None = None  # known only for a column with a zone-aware dtype
    # Otherwise offsets[k + 1] applies from the instant transitions[k] on, and offsets[0] before the first transition.
    transitions: np.ndarray = field(default_factory=lambda: np.empty(0, "datetime64[us]"))
    offsets: np.ndarray = field(default_factory=lambda: np.zeros(1, "timedelta64[m]"))

    @classmethod
    def from_offsets(cls, instants: np.ndarray, offsets: np.ndarray, date_format: str | None = None) -> DateNotation:
        """Build the notation from UTC `instants` and the UTC offset that was written with each."""
        is_known = ~np.isnat(instants)
        if not offsets[is_known].any():
            return cls(date_format)
        order = np.argsort(instants[is_known], kind="stable")
        instants, offsets = instants[is_known][order], offsets[is_known][order]
        change_indices = np.flatnonzero(offsets[1:] != offsets[:-1]) + 1
        return cls(date_format, None, instants[change_indices], offsets[np.append(0, change_indices)])

    @property
    def has_offsets(self) -> bool:
        return bool(self.offsets.any()) or (self.time_zone is not None and str(self.time_zone) != "UTC")

    def get_offsets(self, instants: np.ndarray) -> np.ndarray:
        """Return local time minus UTC at each of the UTC `instants`, as timedelta64."""
        if self.time_zone is None:
            return self.offsets[np.searchsorted(self.transitions, instants, "right")]
        return self.localize(instants).tz_localize(None).to_numpy() - instants

    def localize(self, instants: np.ndarray) -> pd.Index:
        """Return the UTC `instants` as zone-aware timestamps, or unchanged if the column has no zone."""
        index = pd.DatetimeIndex(instants)
        if self.time_zone is not None:
            return index.tz_localize("UTC").tz_convert(self.time_zone)
        if not self.has_offsets:
            return index
        offsets, timestamps = self.get_offsets(instants), np.empty(len(instants), object)
        for offset in np.unique(offsets):
            zone = datetime.timezone(offset.item())
            timestamps[offsets == offset] = index[offsets == offset].tz_localize("UTC").tz_convert(zone).astype(object)
        return pd.Index(timestamps.tolist())  # of dtype object only if the offsets differ
