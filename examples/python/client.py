"""A Flotilla client made from flotilla.proto alone. From the project's root, with `npm start` running:

    pip install -r examples/python/requirements.txt
    python -m grpc_tools.protoc -I src/wire --python_out=examples/python flotilla.proto
    python examples/python/client.py
"""

import itertools
import os
from collections import defaultdict, deque

import flotilla_pb2 as pb
from websockets.sync.client import connect


class FlotillaError(Exception):
    def __init__(self, failure):
        super().__init__(f"{failure.code}: {failure.message}")
        self.code = failure.code
        self.outcome = failure.outcome or None


class Client:
    """Any one node will do. It does not reconnect: to resume, subscribe `at` the last page's `next`."""

    def __init__(self, socket):
        self.socket = socket
        self.ids = itertools.count(1)
        self.replies = defaultdict(deque)

    def call(self, op, **fields):
        return getattr(self._receive(self._send(op, fields)), op)

    def read_to_end(self, topic):
        subscription = self._send("subscribe", {"topic": topic, "until": pb.Position(end=True)})
        while not (reply := self._receive(subscription)).HasField("ended"):
            yield from reply.records.records

    def _send(self, op, fields):
        request = pb.Request(id=next(self.ids), **{op: fields})
        self.socket.send(pb.RequestFrame(requests=[request]).SerializeToString())
        return request.id

    def _receive(self, request_id):
        while not self.replies[request_id]:
            for reply in pb.ReplyFrame.FromString(self.socket.recv()).replies:
                if reply.id == 0:
                    raise FlotillaError(reply.error)
                self.replies[reply.id].append(reply)
        reply = self.replies[request_id].popleft()
        if not self.replies[request_id]:
            del self.replies[request_id]
        if reply.HasField("error"):
            raise FlotillaError(reply.error)
        return reply


def main():
    url = os.environ.get("FLOTILLA_SERVERS", "ws://127.0.0.1:7400").split(",")[0]
    with connect(url, subprotocols=["flotilla.v1.proto"], max_size=None) as socket:
        client = Client(socket)
        if token := os.environ.get("FLOTILLA_TOKEN"):
            client.call("auth", token=token)
        client.call("create_topic", name="greetings", if_not_exists=True)
        records = [pb.NewRecord(key=b"en", value=b"hello"), pb.NewRecord(key=b"el", value="γεια".encode())]
        written = client.call("produce", topic="greetings", partition=0, records=records)
        print(f"wrote {written.count} records from offset {written.offset}")
        for record in client.read_to_end("greetings"):
            print(record.offset, record.key.decode(), record.value.decode())


if __name__ == "__main__":
    main()
