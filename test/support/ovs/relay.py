"""Stands between a client and ovsdb-server, to delay one message or to end the client there."""

import contextlib
import json
import socket
import threading


class Relay(contextlib.ExitStack):
    """A context manager. Clients connect to `path`.

    The first request for which holds(request) is true is kept back, and `holding` is set. Its
    connection to the server stays open whatever becomes of the client, until deliver().
    """

    def __init__(self, switch, holds):
        super().__init__()
        self.switch, self.holds, self.path = switch, holds, str(switch.folder / "relay.sock")
        self.holding, self._held = threading.Event(), None

    def __enter__(self):
        listener = self.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(self.path)
        listener.listen()
        thread = threading.Thread(target=self._accept, args=(listener,))
        thread.start()
        self.callback((self.switch.folder / "relay.sock").unlink)
        self.callback(thread.join)
        self.callback(listener.shutdown, socket.SHUT_RDWR)
        return self

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(listener.accept()[0],)).start()

    @staticmethod
    def _exchange(server, line):
        """Returns the reply, and drops the notifications before it."""
        server.sendall(line)
        text = ""
        while chunk := server.recv(65536):
            text += chunk.decode()
            with contextlib.suppress(json.JSONDecodeError):
                while True:
                    message, end = json.JSONDecoder().raw_decode(text)
                    if "method" not in message:
                        return message
                    text = text[end:]
        raise ConnectionResetError

    def _serve(self, client):
        with client, contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            server = stack.enter_context(socket.socket(socket.AF_UNIX))
            server.connect(str(self.switch.socket))
            for line in client.makefile("rb"):
                if not self.holding.is_set() and self.holds(json.loads(line)):
                    self._held = (server, line)
                    self.enter_context(stack.pop_all())
                    self.holding.set()
                    client.recv(1)
                    return
                client.sendall(json.dumps(self._exchange(server, line)).encode())

    def deliver(self):
        """Sends the request that was kept back, and returns the server's reply."""
        return self._exchange(*self._held)


def has_operation(kind):
    """For Relay's holds."""
    return lambda request: any(
        isinstance(each, dict) and each["op"] == kind for each in request["params"]
    )
