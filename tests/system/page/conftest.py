"""The page, in a real browser against a real daemon.

A test runs in each browser that $TRACESYM_BROWSERS lists. A process starts each browser once."""

import os
from contextlib import ExitStack
from functools import cache

import pytest

from harness.access import caller, secret, token_flags
from harness.browser import Chromium, trace_link
from harness.daemon import Daemon
from harness.firefox import Firefox
from harness.gateway import Gateway
from harness.views import till

BROWSERS = {"chromium": Chromium, "firefox": Firefox}


@pytest.fixture(scope="session")
def browser_named():
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(BROWSERS[name]()))


@pytest.fixture(params=os.environ.get("TRACESYM_BROWSERS", "chromium").split(","))
def page(request, browser_named, cleanup):
    """It asks for `cleanup` so that it is closed while the test's daemons still run."""
    browser = browser_named(request.param)
    yield browser
    errors = browser.errors()
    browser.reset()
    assert not errors


@pytest.fixture(scope="session")
def team(tmp_path_factory):
    with Daemon(*token_flags(tmp_path_factory.mktemp("team"))) as daemon:
        yield daemon


@pytest.fixture
def office(start_daemon, tmp_path):
    """Like `team`, but with an empty store."""
    return start_daemon(*token_flags(tmp_path))


@pytest.fixture
def empty(start_daemon):
    return start_daemon("--listen", "127.0.0.1:0", "--anonymous")


@pytest.fixture
def gateway(team, cleanup):
    """Leads to `team`, and makes requests fail or wait."""
    return cleanup.enter_context(Gateway(team.tcp.address))


@pytest.fixture
def show(request, page, team):
    """Stores a trace and its program as alice, and opens a view of it. That goes through
    `gateway`, if the test has it."""
    server = request.getfixturevalue("gateway") if "gateway" in request.fixturenames else team.tcp
    api, stored = caller(team, "alice"), set()

    def store(trace):
        return api.post("/v1/traces", trace, name="a.trace").ok().json["trace_id"]

    def shown(trace, view="", program=till().program, module="till"):
        trace_id = store(trace)
        if trace_id not in stored:  # An earlier test may have left bindings with it.
            api.delete(f"/v1/traces/{trace_id}").ok()
            stored.add(store(trace))
        modules = {module: api.upload(program)["digest"]} if program else {}
        page.visit(trace_link(server.address, trace_id, view, modules, token=secret("alice")))
        return {"traces": [trace_id], "modules": modules}
    return shown
