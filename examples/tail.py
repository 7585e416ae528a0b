"""Print a topic's messages as they arrive, resuming after a broken link.

Usage: tail.py URL [CA_FILE]    (both from `termlink channel url TOPIC`)
Needs: pip install 'websockets>=15'
"""

import json
import ssl
import sys
import time
from urllib.parse import parse_qsl, urlencode

from websockets.exceptions import ConnectionClosed, InvalidMessage, InvalidStatus
from websockets.sync.client import connect


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def tail(url: str, ca_file: str | None = None) -> None:
    tls = ssl.create_default_context(cafile=ca_file)
    base, _, rest = url.partition("?")
    query = dict(parse_qsl(rest))  # The hub refuses a second `cursor`.
    while True:
        try:
            # Escaped as JSON, a body can outgrow the default limit on a frame.
            with connect(f"{base}?{urlencode(query)}", ssl=tls, max_size=None) as hub:
                assert hub.response
                query["cursor"] = hub.response.headers["termlink-cursor"]
                while True:
                    frame = json.loads(hub.recv())
                    if gap := frame.get("gap"):
                        first, last = gap["from"], gap["until"] - 1
                        print(f"gap: #{first} to #{last} expired", file=sys.stderr)
                    else:
                        last = frame["offset"]
                        absent = "(redacted)" if frame.get("redacted") else "(binary)"
                        text = frame.get("payload", absent)
                        line = f"#{last} {frame['sender']}: {text}"
                        print(printable(line), flush=True)
                    query["cursor"] = str(last + 1)
        except InvalidStatus as error:
            if error.response.status_code < 500:
                sys.exit(printable(f"{error}: {error.response.body.decode()}"))
        except (ssl.SSLCertVerificationError, BrokenPipeError) as error:
            sys.exit(str(error))
        except (ConnectionClosed, InvalidMessage, OSError) as error:
            print(printable(f"{error}; reconnecting"), file=sys.stderr)
        time.sleep(1)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    try:
        tail(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
