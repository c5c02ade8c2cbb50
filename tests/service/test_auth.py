import re

import httpx
import pytest


@pytest.fixture
def anonymous_client(client):
    with httpx.Client(base_url=client.base_url, trust_env=False) as anonymous_client:
        yield anonymous_client


@pytest.fixture
def browser(client, anonymous_client):
    anonymous_client.get(client.page_url).raise_for_status()
    return anonymous_client


@pytest.mark.parametrize("headers", [{}, {"authorization": "Bearer wrong"}, {"authorization": "Bearer é".encode()}])
def test_every_route_requires_the_token(client, anonymous_client, headers):
    paths = client.get("openapi.json").json()["paths"]
    routes = [(method, re.sub("{.*}", "numbers", path)) for path, methods in paths.items() for method in methods]
    routes += [("get", "/openapi.json"), ("get", "/page/main.js"), ("get", "/nowhere"), ("get", "/?token=wrong")]
    assert len(routes) > 15
    assert {anonymous_client.request(method, path, headers=headers).status_code for method, path in routes} == {401}
    assert not anonymous_client.cookies


def test_query_token_is_accepted_only_by_the_page(client, anonymous_client):
    assert anonymous_client.get("studies", params={"token": client.token}).status_code == 401


def test_cookie_is_http_only_and_does_not_contain_the_token(client, anonymous_client):
    cookie = anonymous_client.get(client.page_url).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=Strict" in cookie
    assert client.token not in cookie
    assert anonymous_client.get("studies").status_code == 200


def test_cookie_of_another_token_is_rejected(browser, run_service, create_storage):
    (value,) = browser.cookies.values()
    with run_service(create_storage()) as other_client:
        cookie = {"cookie": f"structsearch-{other_client.service_port}={value}", "authorization": ""}
        assert other_client.get("studies", headers=cookie).status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"host": "other.example", "origin": "http://other.example"},
    ],
)
def test_cross_origin_request_with_a_valid_cookie_is_rejected(browser, headers):
    response = browser.post("studies/numbers/stop", headers=headers)
    assert response.status_code == 403
    assert "access-control-allow-origin" not in response.headers


def test_same_origin_request_link_to_the_page_and_allowed_host_are_accepted(client, browser):
    same_origin_headers = {"origin": str(client.base_url).rstrip("/"), "sec-fetch-site": "same-origin"}
    assert browser.post("studies/numbers/stop", headers=same_origin_headers).status_code == 200
    assert browser.get(client.page_url, headers={"sec-fetch-site": "cross-site"}).status_code == 200
    assert (
        client.get("studies", headers={"host": "proxy.example", "origin": "https://proxy.example"}).status_code == 200
    )


def test_only_the_static_files_of_the_page_are_served(client):
    assert client.get("page/style.css").headers["content-type"].startswith("text/css")
    assert client.get("page/..%2Fauth.py").status_code == 404
