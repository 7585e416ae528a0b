"""Posts a message through a gateway: post.py TOPIC TEXT, with TERMLINK_URL and TERMLINK_TOKEN set."""

import json
import os
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

topic, text = sys.argv[1:]
request = Request(
    f"{os.environ['TERMLINK_URL']}/v1/topics/{topic}/messages",
    data=text.encode(),
    headers={"Authorization": f"Bearer {os.environ['TERMLINK_TOKEN']}"},
)
try:
    with urlopen(request) as response:
        print(f"delivered as #{json.load(response)['delivered']['offset']}")
except HTTPError as refusal:
    sys.exit(refusal.read().decode())
