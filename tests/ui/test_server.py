"""Which names the server answers to, and its start on a company's network."""

import httpx
import pytest

from tests.support.mock_sglang import MockServer


def status(url, host, route="config", method="GET"):
    headers = {"Host": host, "Origin": f"http://{host}"}
    return httpx.request(method, url + route, headers=headers, trust_env=False).status_code


@pytest.mark.parametrize("host", ["other.example", "other.example:7860", "localhost.example", "127.0.0.1.example"])
def test_another_hosts_name_is_refused(site, host):
    routes = [("", "GET"), ("config", "GET"), ("gradio_api/call/generate", "POST"), ("gradio_api/upload", "POST")]
    assert [status(site[0], host, *route) for route in routes] == [403] * 4


@pytest.mark.parametrize("host", ["localhost:7860", "LOCALHOST.", "tables.localhost", "127.0.0.1", "[::1]:80", "[::1]"])
def test_this_machines_names_are_answered(site, host):
    assert status(site[0], host) == 200


def test_behind_a_reverse_proxy_and_with_a_proxy_set(start, monkeypatch, request):
    request.addfinalizer((proxy := MockServer()).stop)
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "intranet.example")
    monkeypatch.setenv("STRUCTGEN_ALLOWED_HOSTS", "https://Tables.example:8443/, *.team.example")
    url = start()
    assert not proxy.asked
    hosts = ["tables.example", "a.team.example:443", "localhost", "other.example"]
    assert [status(url, host) for host in hosts] == [200, 200, 200, 403]
    refusal = httpx.get(url, headers={"Host": "other.example"}, trust_env=False).text
    assert "STRUCTGEN_ALLOWED_HOSTS" in refusal
