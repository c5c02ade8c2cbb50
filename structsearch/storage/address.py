"""Parsing `--storage`, and naming a database without its password."""

import re

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from structsearch.credentials import PASSWORD_KEYWORD, is_connection_string
from structsearch.errors import InputError

PUBLIC_QUERY_KEYS = ("host", "hostaddr", "port", "dbname", "user", "service")
SECRET_QUERY_KEY = re.compile("pass(?!file)|pwd|secret|token|_key", re.IGNORECASE)


def parse_storage(storage: str) -> URL:
    """Return the URL of a file name or an address. The error never quotes `storage`, which may hold a password."""
    if "://" not in storage:
        url = None if is_connection_string(storage) else URL.create("sqlite", database=storage)
    else:
        try:
            url = make_url(storage)
        except ArgumentError, ValueError:
            url = None
    if url is None or not _is_unambiguous(url, storage):
        raise InputError(
            "--storage (or STRUCTSEARCH_STORAGE) must be a file name or a URL such as postgresql://user@host/database. "
            "A password follows the user name after a colon, with @ written as %40, / as %2F and ? as %3F."
        )
    return url


def _is_unambiguous(url: URL, storage: str) -> bool:
    """Return whether the backend is supported, and no part of a password can have been parsed as another field."""
    public_fields = [url.username, url.host, url.database, *(url.query.get(key) for key in PUBLIC_QUERY_KEYS)]
    if PASSWORD_KEYWORD.search(" ".join(map(str, public_fields))):
        return False
    if url.get_backend_name() == "sqlite":
        return True
    if url.password is not None:
        password, _, remainder = storage.split(":", 2)[2].partition("@")
        if "@" in remainder or re.search(r"\?\w+=", password):
            return False
    return url.get_backend_name() in ("postgresql", "postgres") and "@" not in f"{url.host}{url.database}"


def format_label(url: URL) -> str:
    """Return a server's URL for messages: the password is masked, and only the public query parameters remain."""
    public_query = {key: value for key, value in url.query.items() if key in PUBLIC_QUERY_KEYS}
    return url.set(query=public_query).render_as_string(hide_password=True)


def collect_secrets(url: URL) -> list[str]:
    secrets = [
        value for key, values in url.normalized_query.items() if SECRET_QUERY_KEY.search(key) for value in values
    ]
    return [*secrets, url.password or ""]


def remove_secrets(url: URL) -> URL:
    query = {key: value for key, value in url.query.items() if not SECRET_QUERY_KEY.search(key)}
    return URL.create(url.drivername, url.username, None, url.host, url.port, url.database, query)
