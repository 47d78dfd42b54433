"""Stands in for a worker."""

import json

from shardkeel._host.endings import NotMine

__all__ = ["NotMine", "posted", "turn"]


def posted(kind="command", **members):
    common = {"type": "a", "id": "x", "method": "m", "input": {}, "state": None, "caller": "", "message_id": "m1"}
    return {"protocol": 1, "kind": kind, "time": "2030-01-31T09:00:00.000Z", **common, **members}


def turn(app, kind="command", **members):
    return json.loads(json.dumps(app.answer(json.loads(json.dumps(posted(kind, **members))))))
