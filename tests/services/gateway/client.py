"""A caller of the gateway."""

import json

import requests


class Client(requests.Session):
    def __init__(self, process, token=None):
        super().__init__()
        self.trust_env = False
        self.process, self.url = process, f"http://{process.address}"
        if token:
            self.headers["Authorization"] = f"Bearer {token}"

    def request(self, method, path, **options):
        return super().request(method, self.url + path, timeout=90, **options)

    def send_json(self, path, body, status):
        """The reply's JSON, which must come with this status."""
        reply = self.post(path, json=body)
        assert reply.status_code == status, reply.text
        return reply.json()


def with_ids(reply):
    """The id of each event of a stream that ends, with its object or None."""
    events = [
        dict(line.split(": ", 1) for line in e.split("\n")) for e in reply.text.split("\n\n")[:-1]
    ]
    return [(event["id"], json.loads(event.get("data", "null"))) for event in events]


def server_sent(reply):
    """The objects of an event stream."""
    lines = reply.iter_lines(chunk_size=None)
    return (json.loads(line[5:]) for line in lines if line.startswith(b"data:"))
