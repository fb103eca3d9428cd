"""The client gives the daemon's messages with remedies that can be carried out at a shell."""

from harness.shop import digest


def test_a_full_quota_is_given_as_a_size_and_without_options(start_daemon, make_client, shop):
    client = make_client(start_daemon("--data-limit", "8K").address)
    message = client.run("upload", shop.program, status=1).stderr
    assert ("quota of 8.0 KiB; free room with `tracesymc delete`, or raise the daemon's "
            "--data-limit\n") in message


def test_the_flag_that_a_message_names_works(shared_client, tmp_path):
    noise = tmp_path / "noise"
    noise.write_bytes(bytes(range(1, 9)) * 40)
    message = shared_client.run("symbolize", noise, status=1).stderr
    assert "or give --kind crashlog to pass it through" in message
    passed = shared_client.run("symbolize", "--kind", "crashlog", noise)
    assert passed.stdout == noise.read_text()


def test_a_warning_names_no_route(client, shop):
    log = f"#0 0x10  (/gone/app+0x10) (BuildId: {digest(shop.program)[-40:]})\n".encode()
    message = client.run("symbolize", "-", input=log).stderr
    assert "`tracesymc upload`" in message and "/v1/" not in message


def test_open_refuses_a_text_without_frames_unless_it_is_told(private_client):
    arguments = "open", "--no-browser", "-"
    assert "no stack frames" in private_client.run(*arguments, input=b"Notes\n", status=1).stderr
    private_client.run(*arguments, "--kind", "crashlog", input=b"Notes\n")
