"""Reports that stand on one line: their frames get names, and no other byte changes."""

import html
import json
import random
import re
from urllib.parse import unquote
from xml.sax.saxutils import escape

import pytest

from harness.crashes import BASE, Crasher, without_columns

WORDS = ["freed by", "thread T0", "here:", "0x5020", "(T1)", '"quoted"', "'it'", "a\\b", "é", "<b>",
         "\U0001f600", "&", "50%", "#3", "[fd]", "{}", ",", "\t", "=>", "\33[0m"]


def in_json(text, **options):
    return json.dumps(text, **options)[1:-1]


def as_go_and_php(text):
    return re.sub("[<>&+']", lambda c: f"\\u{ord(c[0]):04x}", in_json(text)).replace("/", "\\/")


def of_json(text):
    return json.loads(f'"{text}"')


# What stands before and after a report, how it is escaped, and how that is undone.
WAYS = {
    "json": ('{"level":"error","msg":"', '","n":1}', in_json, of_json),
    "go-php": ('{"msg": "', '"}', as_go_and_php, of_json),
    "logfmt": ('level=error msg="', '" n=1', lambda text: in_json(text, ensure_ascii=False),
               of_json),
    "json-in-json": ('{"log":"{\\"msg\\":\\"', '\\"}\\n"}', lambda text: in_json(in_json(text)),
                     lambda text: of_json(of_json(text))),
    "syslog": ("Jan  1 host app[7]: ", "",
               lambda text: re.sub("[\0-\37]", lambda c: f"#{ord(c[0]):03o}", text),
               lambda text: re.sub(r"#(0[0-3][0-7])", lambda c: chr(int(c[1], 8)), text)),
    "xml": ('<failure message="', '"/>',
            lambda text: escape(text, {'"': "&quot;", "\n": "&#10;", "\r": "&#13;"}),
            html.unescape),
    "github": ("::error::", "",
               lambda text: text.replace("%", "%25").replace("\n", "%0A").replace("\r", "%0D"),
               unquote),
}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return Crasher.build(tmp_path_factory.mktemp("crasher") / 'a"é\\b<' / "app", 9)


def styles(app):
    """A frame of each style, and the lines that it becomes."""
    call, pc = app.returned - 1, BASE + app.returned
    places = f"inner {app.place(3)}", f"outer {app.place(4)}"
    tail = f"({app.path}+{call:#x}) (BuildId: {app.build_id})"
    glibc = f"{app.path}(+{app.returned:#x}) [{pc:#x}]"
    android = f"  #00 pc {call:016x}%s  {app.path} (BuildId: {app.build_id})"
    return [
        (app.sanitizer().rstrip(), app.named().splitlines()),
        (f"    #0 <null> <null> {tail}", [f"    #{n} {at} {tail}" for n, at in enumerate(places)]),
        (glibc, [f"{glibc} in {at}" for at in places]),
        (android % "", [android % f" in {at}" for at in places]),
        ("{{{bt:1:%#x:ra}}}" % pc, [f"    {n} {pc - 1:#018x} {at} ({app.path}+{call:#x})"
                                    for n, at in zip(["#1.1 ", "#1   "], places)]),
        (f"SUMMARY: AddressSanitizer: SEGV {tail} in outer",
         [f"SUMMARY: AddressSanitizer: SEGV {app.place(3)} in inner"])]


def random_report(chance, app, end):
    """The text around the frames, the frames, and what the whole becomes."""
    texts = ["report" + end + app.markup_context().replace("\n", end)]
    frames, named = [], texts[0]
    for frame, lines in chance.choices(styles(app), k=40):
        noise = [f"line {len(texts)} " + " ".join(chance.choices(WORDS, k=chance.randrange(6)))
                 + " ." for _ in range(chance.randrange(3))]
        texts.append(end + "".join(line + end for line in noise))
        frames.append(frame)
        named += end.join(lines) + texts[-1]
    return texts, frames, named


def weave(texts, frames):
    return "".join(text + frame for text, frame in zip(texts, [*frames, ""]))


def assert_kept(texts, result):
    position = 0
    for text in texts:
        position = result.index(text, position) + len(text)
    assert result.startswith(texts[0]) and result.endswith(texts[-1])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seed", range(2))
def test_no_byte_outside_a_frame_changes(shared_client, app, way, seed):
    before, after, pack, unpack = WAYS[way]
    texts, frames, named = random_report(random.Random(f"{way}{seed}"), app, ["\n", "\r\n"][seed])
    texts, frames = [pack(text) for text in texts], [pack(frame) for frame in frames]
    log = before + weave(texts, frames) + after + "\n"
    (shared_client.folder / "log").write_text(log)
    result = shared_client.run("symbolize", "log").stdout
    assert result.count("\n") == 1 and result.startswith(before) and result.endswith(after + "\n")
    inside = result[len(before):-len(after) - 1]
    assert_kept(texts, inside)
    assert without_columns(unpack(inside)) == named
    assert shared_client.run("symbolize", input=log).stdout == result
    assert shared_client.run("symbolize", input=result).stdout == result


@pytest.mark.parametrize("glue", [" ", " | ", "\t"])
def test_frames_that_other_text_joins(shared_client, app, glue):
    texts, frames, named = random_report(random.Random(glue), app, glue)
    result = without_columns(shared_client.run("symbolize", input=weave(texts, frames)).stdout)
    assert_kept(texts, result)
    assert result.replace("|", "").split() == named.replace("|", "").split()


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_document_stays_one(shared_client, app, indent):
    frames, named = zip(*styles(app)[:4])
    document = {"stack": frames, "last": {"frame": frames[0]}}
    result = shared_client.run("symbolize", input=json.dumps(document, indent=indent)).stdout
    named = ["\n".join(lines) for lines in named]
    assert json.loads(without_columns(result)) == {"stack": named, "last": {"frame": named[0]}}


def test_a_record_for_each_line_is_repeated_and_valid(shared_client, app):
    def records(text):
        return [{"log": line, "stream": "stderr"} for line in text.splitlines(keepends=True)]
    log = "".join(json.dumps(record) + "\n" for record in records(app.sanitizer()))
    result = without_columns(shared_client.run("symbolize", input=log).stdout)
    assert [json.loads(line) for line in result.splitlines()] == records(app.named())


@pytest.mark.parametrize("function, after, is_named", [
    ("outer", " Shadow bytes (one each):", True), ("outer", "', 1)", True),
    ("ns::f<int, 2>(char const*, int)", " | done", True), ("void f<int>(int) const", "", True),
    ("operator new(unsigned long)", "", True), ("void f<int>(int)", " and g(1)", False)])
def test_text_after_a_summary_stays(shared_client, app, function, after, is_named):
    summary, (named,) = styles(app)[-1]
    log = summary.removesuffix("outer") + function + after
    result = without_columns(shared_client.run("symbolize", input=log).stdout)
    assert result == (named + after if is_named else log)


def test_a_frame_from_a_web_page(shared_client, app):
    log = app.sanitizer().replace("  (", "\xa0 (")
    assert without_columns(shared_client.run("symbolize", input=log).stdout) == app.named()


def test_a_line_of_any_length(shared_client, app):
    report = "leak\n" + app.sanitizer() + 50_000 * "x" + "\n"
    log = json.dumps({"msg": 100 * report}) + "\n"
    (shared_client.folder / "log").write_text(log)
    for path in "log", "-":
        result = without_columns(shared_client.run("symbolize", path, input=log).stdout)
        assert json.loads(result)["msg"] == 100 * report.replace(app.sanitizer(), app.named())


def test_stacks_of_joined_lines(shared_client, app):
    frame, caller = styles(app)[2][0], "/opt/libother.so(+0x1234) [0x7f0000001234]"
    log = 2 * (json.dumps({"msg": f"first\n{frame}\n{caller}\nsecond\n{frame}"}) + "\n")
    stacks = shared_client.run("symbolize", "--format", "json", input=log).json["stacks"]
    assert [[(entry["text_line"], entry["text_lines"]) for entry in stack["entries"]]
            for stack in stacks] == [[(1, 1), (1, 1)], [(1, 1)], [(2, 1), (2, 1)], [(2, 1)]]
