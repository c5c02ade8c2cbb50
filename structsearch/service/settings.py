"""The options of `serve`."""

from structsearch.settings import SettingsModel, StringTuple, declare_option

TOKEN_VARIABLE = "STRUCTSEARCH_TOKEN"


class ServiceSettings(SettingsModel):
    host: str = declare_option("The address to listen on. Default: 127.0.0.1.", "127.0.0.1", "ADDRESS", min_length=1)
    port: int = declare_option("The port; 0 takes a free one. Default: 8000.", 8000, ge=0, le=65_535)
    allow_host: StringTuple = declare_option("A name under which a proxy reaches the loopback address.", (), "NAME")
    searches: int = declare_option("The searches that run at once. Default: 1.", 1, ge=1, le=64)
    jobs: int | None = declare_option("The most workers of one search. Default: the cores, shared out.", ge=1, le=1024)
    max_queue: int = declare_option("The most searches that may be running or waiting. Default: 20.", 20, ge=1)
    max_upload: float = declare_option("The largest upload, in megabytes. Default: 100.", 100.0, "MB", gt=0)
