"""Token authentication, and the rejection of cross-site requests."""

import hmac
import ipaddress
from collections.abc import Collection
from pathlib import Path
from urllib.parse import parse_qs

from starlette.requests import cookie_parser
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PAGE_DIRECTORY = Path(__file__).with_name("page")
COOKIE_MAX_AGE_SECONDS = 30 * 24 * 3600
_SECURITY_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class AuthMiddleware:
    """Authenticates every request before it is routed and before its body is read.

    A program sends `token` as a bearer token. A browser sends it once, in the page's URL, and receives an HttpOnly
    cookie that is derived from it. `allowed_hosts` are accepted in addition to the loopback names; None accepts all.
    """

    def __init__(self, app: ASGIApp, token: str, allowed_hosts: Collection[str] | None) -> None:
        self._app, self._token = app, token.encode()
        self._allowed_hosts = (
            None if allowed_hosts is None else {"localhost", "127.0.0.1", *(host.lower() for host in allowed_hosts)}
        )
        self._cookie_value = hmac.new(self._token, b"browser", "sha256").hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
        is_page_request = scope["path"] == "/" and scope["method"] == "GET"
        query_token = parse_qs(scope["query_string"]).get(b"token", [b""])[0] if is_page_request else b""
        is_login = is_page_request and self._is_valid_token(query_token)
        error_response = self._check_host_and_origin(headers, is_page_request)
        if error_response is None and not (
            is_login or self._has_valid_bearer_token(headers) or self._has_valid_cookie(scope, headers)
        ):
            accepts_html = is_page_request and "text/html" in headers.get(b"accept", "")
            error_response = _make_unauthorized_response(accepts_html, is_token_wrong=bool(query_token))
        extra_headers = _SECURITY_HEADERS
        if is_login and error_response is None:
            extra_headers = [*_SECURITY_HEADERS, self._make_cookie_header(scope)]

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *extra_headers]
            await send(message)

        return await (error_response or self._app)(scope, receive, send_with_headers)

    def _check_host_and_origin(self, headers: dict[bytes, str], is_page_request: bool) -> Response | None:
        """Return a 403 response for an unknown host or a cross-origin request, or else None.

        SameSite cookies are not sufficient, since another port of this host counts as the same site.
        """
        host = headers.get(b"host", "").lower()
        hostname = host if host.endswith("]") else host.rsplit(":", 1)[0]
        if self._allowed_hosts is not None and hostname not in self._allowed_hosts and not is_loopback(hostname):
            message = f"The host name '{hostname}' is not allowed. Start the service with --allow-host to allow it."
            return _make_error_response(403, message)
        origin = headers.get(b"origin")
        is_same_origin = origin is None or origin.lower().partition("://")[2] == host
        is_allowed_site = is_page_request or headers.get(b"sec-fetch-site", "none") in ("none", "same-origin")
        if is_same_origin and is_allowed_site:
            return None
        return _make_error_response(403, "Requests from other sites are refused.")

    def _is_valid_token(self, token: bytes) -> bool:
        return hmac.compare_digest(token.strip(), self._token)

    def _has_valid_bearer_token(self, headers: dict[bytes, str]) -> bool:
        scheme, _, token = headers.get(b"authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self._is_valid_token(token.encode("latin-1"))

    def _has_valid_cookie(self, scope: Scope, headers: dict[bytes, str]) -> bool:
        cookie_value = cookie_parser(headers.get(b"cookie", "")).get(_get_cookie_name(scope), "")
        return hmac.compare_digest(cookie_value.encode(), self._cookie_value.encode())

    def _make_cookie_header(self, scope: Scope) -> tuple[bytes, bytes]:
        attributes = f"Max-Age={COOKIE_MAX_AGE_SECONDS}; Path=/; HttpOnly; SameSite=Strict"
        if scope["scheme"] == "https":
            attributes += "; Secure"
        return b"set-cookie", f"{_get_cookie_name(scope)}={self._cookie_value}; {attributes}".encode()


def _get_cookie_name(scope: Scope) -> str:
    """Cookies are not scoped by port, so the name includes it to separate two services on one host."""
    return f"structsearch-{scope['server'][1]}"


def _make_error_response(status_code: int, message: str) -> Response:
    return JSONResponse({"detail": message}, status_code)


def _make_unauthorized_response(accepts_html: bool, is_token_wrong: bool) -> Response:
    if accepts_html:
        html = (PAGE_DIRECTORY / "locked.html").read_text(encoding="utf-8")
        response: Response = HTMLResponse(html.replace('"alert" hidden', '"alert"') if is_token_wrong else html, 401)
    else:
        message = "Send the token that `structsearch serve` printed, as 'Authorization: Bearer TOKEN'."
        response = _make_error_response(401, message)
    response.headers["www-authenticate"] = "Bearer"
    return response
