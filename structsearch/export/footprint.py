"""The memory that a C export takes."""

from typing import NamedTuple


class Footprint(NamedTuple):
    flash_bytes: int  # code and constants
    ram_bytes: int  # the stack; an export has no static variables
    platform: str  # for which the figures hold, as a phrase

    def to_dict(self) -> dict[str, int]:
        return {"flash_bytes": self.flash_bytes, "ram_bytes": self.ram_bytes}

    def describe(self) -> str:
        return f"It takes about {self.flash_bytes:,} bytes of flash and {self.ram_bytes:,} of RAM {self.platform}."
