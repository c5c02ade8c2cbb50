"""Detects and redacts passwords in messages and file names."""

import re
from collections.abc import Iterable

MASK = "***"
PASSWORD_KEYWORD = re.compile(r"(password|passwd|pwd)\s*=", re.IGNORECASE)
_KEYWORD_VALUE = re.compile(rf"""({PASSWORD_KEYWORD.pattern}\s*)('(\\.|[^'\\])*'|"[^"]*"|\S+)""", re.IGNORECASE)
_USER_INFO = re.compile(r"(?<![^\s'\"(=/\\])((?:[a-z][\w+]+:[/\\]+)?[\w.%+-]{2,}:)(?![/\\])\S+@(?=\S)", re.IGNORECASE)
_URL_USER_INFO = re.compile(r"(\b[a-z][\w+]+:[/\\]+[^\s:/\\]*:)\S+@", re.IGNORECASE)
_DSN_KEYWORD = re.compile(r"(^|[/\\])(host|hostaddr|port|dbname|user|service)\s*=[^/\\]*$(?<!\.db)", re.IGNORECASE)
_WINDOWS_DRIVE = re.compile(r"^(\\\\\?\\)?[a-z]:[/\\]", re.IGNORECASE)


def is_connection_string(path: str) -> bool:
    """Return whether a supposed file name is a keyword DSN, or has the form user:password@host."""
    has_user_info = "@" in _WINDOWS_DRIVE.sub("", path).partition(":")[2]
    return has_user_info or bool(PASSWORD_KEYWORD.search(path) or _DSN_KEYWORD.search(path))


def redact_passwords(text: str, secrets: Iterable[str] = ()) -> str:
    """Return `text` with a mask for each of `secrets`, and for the password of any URL or DSN in it."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, MASK)
    text = _USER_INFO.sub(rf"\1{MASK}@", _URL_USER_INFO.sub(rf"\1{MASK}@", text))
    return _KEYWORD_VALUE.sub(rf"\1{MASK}", text)
