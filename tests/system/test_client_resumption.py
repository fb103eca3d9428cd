"""The client repeats a request that a dying replica broke."""

import pytest

from harness.scripted_server import ScriptedServer, problem, reply

WHOLE = reply(200, b"main\na.c:1:0\n\n")
BROKEN = [b"", reply(502, b"<html>Bad Gateway</html>"), WHOLE[:-9], WHOLE[:-2]]


@pytest.fixture(params=["plain", "libcurl"])
def look_up(request, shared_daemon, cleanup, make_client):
    server = cleanup.enter_context(ScriptedServer(shared_daemon))
    # A server elsewhere is reached through the proxy, and so through libcurl.
    client = make_client(server.address if request.param == "plain" else "http://symbols.test")
    client.env["http_proxy"] = server.address

    def run(*answers, status):
        waiting = list(answers)
        server.intercept = lambda request: waiting.pop(0)
        result = client.run("lookup", "--build-id", "abcd", "1", status=status)
        assert not waiting
        return result
    return run


def test_the_output_is_whole_and_nothing_comes_twice(look_up):
    result = look_up(BROKEN[2], BROKEN[1], BROKEN[3], WHOLE, status=0)
    assert (result.stdout, result.stderr) == ("main\na.c:1:0\n\n", "")
    assert look_up(BROKEN[0], WHOLE, status=0).stdout == "main\na.c:1:0\n\n"


@pytest.mark.parametrize("second", [reply(200, b"work\nb.c:2:0\n\n"), reply(200, b"ma"),
                                    problem(404, "missing")], ids=range(3))
def test_two_different_replies_are_never_joined(look_up, second):
    assert "main\n".startswith(look_up(WHOLE[:-9], second, status=1).stdout)


def test_a_daemons_own_refusal_is_final(look_up):
    assert "scripted unavailable" in look_up(problem(503, "unavailable"), status=1).stderr
