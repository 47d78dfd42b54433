"""Workflows that use every kind of step, and one whose code a command changes."""

import json
import os
import sys
import uuid
from datetime import datetime, timezone

sys.path.insert(0, "../../examples/python")
from shardkeel import Fail, server
from workflows import Continue, StepError, Workflow

deployed = {}  # the version of the code, by the run's id


def code_of(step):
    try:
        step()
    except StepError as error:
        return error.code


def flaky(attempt):
    if attempt.number < 3:
        raise OSError("not yet")
    return attempt.key


def tour(w, _):
    began, drawn = w.now("now"), w.random("dice").random()
    key, seen = w.all([w.run("flaky", flaky, retry={"first_ms": 1}), w.run("echo", lambda _: [began.isoformat(), drawn], limited_by="clerk", limit_key="k")])
    w.sleep("nap", 0.001)
    w.sleep_until("past", datetime(2001, 1, 1, tzinfo=timezone.utc))
    w.emit("told", "moved")
    w.transact("both", [{"type": "box", "id": id, "method": "put", "input": id} for id in ("x", "y")]).get()
    asked = w.child("asked", "ask", id="asked")
    w.signal("answer", "ask", "asked", "go", 5).get()
    w.child("left", "ask", id="left", detached=True)
    return [
        key == w.key_of("flaky") and seen == [began.isoformat(), drawn],
        w.patched("new"),
        w.read("y", {"type": "box", "id": "y", "method": "view"}),
        w.call("file", "file", 7, service="clerk").get(),
        w.call("chief", "put", 8, singleton="chief").get(),
        asked.get(),
        w.child("count", "count", 0).get(),
        w.first("race", w.next("never", "go"), w.timer("soon", 0.001)).step,
        code_of(lambda: w.wait("late", "go", seconds=0.001)),
        code_of(w.transact("none", []).get),
    ]


def count(w, n):
    if w.run("add", lambda _: n + 1).get() < 3:
        raise Continue(n + 1)
    return n + 1


def fail(_):
    raise Fail("the address is secret", final=True)


def undone(w, _):
    for step in "ab":
        w.run(step, lambda attempt: attempt.key).get()
        w.undo(step, lambda step=step: w.call("undo " + step, "put", [step, w.key_of(step)], type="box", id="undone").get())
    w.run("c", fail).get()


def changing(w, _):
    version = deployed.get(w.id)
    if version == "next":
        w.run("added", lambda _: 1).get()
        w.dropped("dropped")
    elif version == "misfit":
        w.sleep("dropped", 0)
    elif version == "bug":
        raise KeyError("oops")
    else:
        w.run("dropped", lambda _: 1).get()
    return [version, w.wait("wait", "go")]


def put(turn):
    return {"state": (turn["state"] or []) + [turn["input"]], "result": turn["input"]}


def deploy(turn):
    deployed[turn["id"]] = turn["input"]
    return {"result": None}


def flow(name, function, **more):
    return Workflow(name, function, public=True, shards=1, signals={"go": {"public": True}}, **more)


command = {"kind": "command", "public": True}
http = server(("127.0.0.1", 0), os.environ["SECRET"].encode(), {
    "protocol": 1,
    "types": [
        {"name": "box", "shards": 1, "view": {}, "methods": dict.fromkeys(["put", "deploy", "send"], command)},
        {"name": "chief", "singleton": True, "methods": {"put": command}},
    ],
    "services": [{"name": "clerk", "limits": {"at_once": 1}, "methods": {"file": {}}}],
    "workflows": [
        flow("tour", tour, events=["moved"]),
        flow("ask", lambda w, _: w.wait("wait", "go")),
        flow("count", count),
        flow("undone", undone),
        flow("changing", changing),
        flow("chancy", lambda w, _: w.sleep(str(uuid.uuid4()), 0)),
        flow("guarded", lambda w, _: w.wait("wait", "go"), authorize=lambda turn: turn["input"] == "open" and turn["method"] != "cancel"),
        flow("ticking", lambda w, id: w.call("put", "put", w.id, type="box", id=id).get(), schedules=[{"name": "tick", "cron": "@every 1s", "input": "ticks"}]),
    ],
}, {
    ("box", "put"): put,
    ("box", "view"): lambda turn: {"result": turn["state"]},
    ("box", "deploy"): deploy,
    ("box", "send"): lambda turn: {"result": None, "sends": turn["input"]},
    ("chief", "put"): put,
    ("clerk", "file"): lambda turn: {"result": turn["input"]},
})
print(json.dumps({"msg": "listening", "url": f"http://127.0.0.1:{http.server_port}"}), file=sys.stderr, flush=True)
http.serve_forever()
