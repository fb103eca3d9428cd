"""A small trace without build-ids draws a warning, which most tests are not about."""

MARK = ": unverified: "


def other_warnings(warnings: list[str]) -> list[str]:
    return [warning for warning in warnings if MARK not in warning]


def other_messages(stderr: str) -> str:
    return "".join(other_warnings(stderr.splitlines(keepends=True)))
