"""A port for a server that cannot choose its own."""

import socket
from contextlib import contextmanager
from typing import Iterator


@contextmanager
def reserved_port() -> Iterator[int]:
    """Bound but not listening: the kernel gives it to no other test, and a server that sets
    SO_REUSEADDR can still have it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
