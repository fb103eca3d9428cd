"""A network between a replica and its database, which a test can cut, freeze and watch."""

import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Session:
    client: socket.socket
    server: socket.socket
    is_doomed: bool = False
    loses_reply: bool = False


class Relay:
    """As a context manager it leads from a loopback port to a unix socket. `messages` has all
    that the clients have sent, packet by packet."""

    def __init__(self, target: Path) -> None:
        self.messages: list[bytes] = []
        self._target = target
        self._flowing = threading.Event()
        self._doomed_words: bytes | None = None
        self._connections: list[socket.socket] = []
        self._listener: socket.socket | None = None
        self._lock = threading.Lock()
        # It holds the port while the relay is cut, so that no other test's server gets it.
        self._placeholder = self._bind(0)
        self.port: int = self._placeholder.getsockname()[1]

    def __enter__(self) -> "Relay":
        self.mend()
        return self

    def __exit__(self, *exception: object) -> None:
        self.cut()
        self._placeholder.close()

    @staticmethod
    def _bind(port: int) -> socket.socket:
        bound = socket.socket()
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        bound.bind(("127.0.0.1", port))
        return bound

    def cut(self) -> None:
        """As if the server had stopped: connections break, and new ones are refused."""
        with self._lock:
            if self._listener:
                self._listener.shutdown(socket.SHUT_RDWR)
            self._listener, connections, self._connections = None, self._connections, []
        self._break(*connections)
        self._flowing.set()

    def freeze(self) -> None:
        """As if the server hung: connections are taken and stay open, but nothing passes."""
        self._flowing.clear()

    def mend(self) -> None:
        self._flowing.set()
        if not self._listener:
            self._listener = self._bind(self.port)
            self._listener.listen(128)
            threading.Thread(target=self._accept, args=(self._listener,), daemon=True).start()

    def lose_commit_of(self, words: bytes) -> None:
        """The next transaction with those words commits, but its connection then breaks."""
        self._doomed_words = words

    @staticmethod
    def _break(*connections: socket.socket) -> None:
        for connection in connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket) -> None:
        with listener, suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(listener.accept()[0],),
                                 daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as server:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server.connect(str(self._target))
            with self._lock:
                if not self._listener:
                    return
                self._connections += [client, server]
            session = Session(client, server)
            replies = threading.Thread(target=self._pass_replies, args=(session,), daemon=True)
            replies.start()
            self._pass_requests(session)
            replies.join()

    def _pass_requests(self, session: Session) -> None:
        with suppress(OSError):
            while data := session.client.recv(1 << 16):
                self.messages.append(data)
                self._flowing.wait()
                if self._doomed_words and self._doomed_words in data:
                    self._doomed_words, session.is_doomed = None, True
                session.loses_reply = session.is_doomed and b"COMMIT" in data
                session.server.sendall(data)
        self._flowing.wait()
        self._break(session.client, session.server)

    def _pass_replies(self, session: Session) -> None:
        with suppress(OSError):
            while (data := session.server.recv(1 << 16)) and not session.loses_reply:
                self._flowing.wait()
                session.client.sendall(data)
        self._flowing.wait()
        self._break(session.client, session.server)
