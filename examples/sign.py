"""Sign one note and post it, first joining the hub if the key is not a member.

Usage: sign.py INVITE KEY_FILE HOST_NAME TOPIC TEXT
Needs: pip install cryptography pyOpenSSL wsproto
"""

import base64
import hashlib
import json
import os
import re
import socket
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ed25519
from OpenSSL import SSL
from wsproto import ConnectionType, WSConnection, events


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def text(value: str) -> bytes:
    return len(value.encode()).to_bytes(2) + value.encode()


def blob(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


def read_invite(invite: str) -> tuple[bytes, bytes, list[str]]:
    """Return the hub's key, the secret and the hub's addresses."""
    digits = invite.removeprefix("tl1").upper()
    with suppress(ValueError):
        raw = base64.b32hexdecode(digits + "=" * (-len(digits) % 8))
        if sha256(raw[:-4])[:4] == raw[-4:]:
            return raw[:32], raw[32:48], raw[50:-4].decode().split(",")
    sys.exit("error: the invite is damaged")


def load_key(path: str) -> ed25519.Ed25519PrivateKey:
    with suppress(FileExistsError):
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(path, flags, 0o600), "wb") as file:
            file.write(os.urandom(32))
    return ed25519.Ed25519PrivateKey.from_private_bytes(Path(path).read_bytes())


def dial(addresses: list[str]) -> tuple[socket.socket, str]:
    for address in addresses:
        host, _, port = address.rpartition(":")
        with suppress(OSError):
            link = socket.create_connection((host.strip("[]"), int(port)), 5)
            # pyOpenSSL needs a blocking socket, so the kernel keeps the timeout.
            link.settimeout(None)
            limit = struct.pack("ll", 24, 0)
            link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, limit)
            return link, address
    sys.exit(f"error: no hub answers at {', '.join(addresses)}")


class Hub:
    def __init__(
        self, addresses: list[str], hub_key: bytes, key: ed25519.Ed25519PrivateKey
    ) -> None:
        link, address = dial(addresses)
        # Any certificate will do: the hub's proof ties this session to its key.
        context = SSL.Context(SSL.TLS_CLIENT_METHOD)
        context.set_min_proto_version(SSL.TLS1_3_VERSION)
        self.tls = SSL.Connection(context, link)
        self.tls.set_connect_state()
        self.tls.do_handshake()
        session = hub_key + self.tls.export_keying_material(b"EXPORTER-termlink-v1", 32)
        proof = key.sign(text("termlink/client-proof/1") + session)
        headers = [
            (b"termlink-key", key.public_key().public_bytes_raw().hex().encode()),
            (b"termlink-proof", proof.hex().encode()),
        ]
        self.ws = WSConnection(ConnectionType.CLIENT)
        self.send(events.Request(address, "/v1/client", extra_headers=headers))
        response = self.next_event()
        if not isinstance(response, events.AcceptConnection):
            body = self.next_event()
            if isinstance(body, events.RejectData):
                result(body.data)
            sys.exit("error: the hub refused the connection")
        answer = dict(response.extra_headers).get(b"termlink-proof", b"")
        ed25519.Ed25519PublicKey.from_public_bytes(hub_key).verify(
            bytes.fromhex(answer.decode()), text("termlink/hub-proof/1") + session
        )
        self.is_member = self.reply()["identity"] is not None

    def send(self, event: events.Event) -> None:
        self.tls.sendall(self.ws.send(event))

    def next_event(self) -> events.Event:
        while (event := next(self.ws.events(), None)) is None:
            self.ws.receive_data(self.tls.recv(65536))
        return event

    def reply(self) -> Any:
        frame = ""
        while True:
            event = self.next_event()
            if isinstance(event, events.Ping):
                self.send(event.response())
            elif isinstance(event, events.CloseConnection):
                raise ConnectionError(f"the hub closed the link: {event.reason}")
            elif isinstance(event, events.TextMessage):
                frame += event.data
                if event.message_finished:
                    return result(frame)

    def call(self, op: str, attachment: bytes = b"", **fields: str) -> Any:
        request = json.dumps({"id": 1, "op": op, **fields})
        if attachment:
            self.send(events.BytesMessage(blob(request.encode()) + attachment))
        else:
            self.send(events.TextMessage(request))
        return self.reply()


def result(frame: str | bytes) -> Any:
    reply = json.loads(frame)
    if error := reply.get("error"):
        lines = f"error: {error['message']}", f"hint: {error['hint']}"
        # A refused upgrade comes before the hub's proof, so anyone may have sent it.
        sys.exit("\n".join("".join(filter(str.isprintable, s)) for s in lines))
    return reply["result"]


def note(
    hub_key: bytes, key: ed25519.Ed25519PrivateKey, topic: str, body: str
) -> bytes:
    """Return a signed batch of one message."""
    # The hub refuses a body that starts with a task id unless `_thread` holds it.
    task = re.match(r"\ufeff?\s*\[(T-[A-Z0-9][A-Z0-9._-]*)\]", body, re.IGNORECASE)
    pairs = [text("_thread") + text(task[1].upper())] if task else []
    labels = text("note") + len(pairs).to_bytes(2) + b"".join(pairs)
    salt, data = os.urandom(16), os.fsencode(body)
    digest = sha256(labels + sha256(salt + data))
    now = (time.time_ns() // 1_000_000).to_bytes(8)
    batch_id = now[2:] + os.urandom(10)
    head = text(topic) + key.public_key().public_bytes_raw() + batch_id + now
    count = (1).to_bytes(2)
    statement = text("termlink/batch/1") + hub_key + head + count + sha256(digest)
    return head + key.sign(statement) + count + b"\0" + labels + salt + blob(data)


def post(invite: str, key_file: str, host_name: str, topic: str, body: str) -> None:
    hub_key, secret, addresses = read_invite(invite)
    key = load_key(key_file)
    hub = Hub(addresses, hub_key, key)
    if not hub.is_member:
        hub.call("join", secret=secret.hex(), name=host_name)
        hub = Hub(addresses, hub_key, key)  # A join ends its connection.
    receipt = hub.call("post", note(hub_key, key, topic, body))
    print(f"delivered as #{receipt['offset']}")


if __name__ == "__main__":
    if len(sys.argv) != 6:
        sys.exit(__doc__)
    try:
        post(*sys.argv[1:])
    except InvalidSignature:
        sys.exit("error: this is not the hub that made the invite")
    except (OSError, SSL.Error, ValueError) as error:
        sys.exit(f"error: delivery is not confirmed: {error!r}")
