"""An endpoint with the features that the bank does not use."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Literal

from shardkeel import App, Ended, Reject, Signal, Turn


@dataclass
class Desk:
    starts: int = 0
    notes: list[str] = field(default_factory=list)


@dataclass
class Slot:
    owner: str
    at: datetime


@dataclass
class Booking:
    slot: Slot
    price: Decimal


@dataclass
class Filter:
    owners: list[str]
    order: Literal["asc", "desc"] | None = None
    limit: int = 0


app = App()
desk = app.entity("desk", Desk, events=["error"], presence=True, deletable=True, shards=1)
bookings = desk.table("bookings", Slot, Decimal, ttl=3600)
taken = set()  # the ids that the consumer has had


@desk.authorize
def allowed(t):
    return t.caller == "shop" and t.id != "private"


@desk.on_start
def started(t):
    t.state.starts += 1


@desk.view()
def view(t: Turn[Desk]) -> Desk:
    return t.state


@desk.index(Slot, int, public=True)
def by_note(id, state):
    return [(Slot(note, datetime.fromisoformat("2030-01-01T01:00:00+01:00")), len(note)) for note in state.notes]


@by_note.authorize
def only_by_owner(access):
    return bool(access.input.get("equal"))


@desk.command(public=True)
def note(t, text: str):
    t.state.notes.append(text + (" from " + t.tick.name if t.tick else ""))
    t.emit("error", text)


@desk.command(public=True)
def plan(t):
    t.set_timer("soon", note("tick"), after=0.001)
    t.set_timer("never", note("cancelled"), at=t.now)
    t.cancel_timer("never")
    t.send(echo(2**64).to(t.id), on_end=ended)
    t.send(echo.signal("go", 1).to(t.id))
    t.expire_at("never")


@desk.command()
def ended(t, end: Ended[int]):
    t.state.notes.append(f"{end.status} {end.result}")
    t.emit("error", "ended")


@desk.command(public=True)
def book(t, booking: Booking) -> Decimal:
    total = (bookings.get(t, booking.slot) or 0) + booking.price
    bookings.put(t, booking.slot, total)
    return total


@desk.query(public=True)
def booked(t, wanted: Filter) -> list[Booking]:
    scans = (bookings.scan(t, equal={"owner": owner}, reverse=wanted.order == "desc", limit=wanted.limit) for owner in wanted.owners)
    return [Booking(slot, price) for rows in scans for slot, price in rows]


@desk.command(public=True)
def forget(t):
    t.erase()


@desk.command(public=True)
def crash(t):
    t.state.notes.append("lost")
    raise KeyError("oops")


@app.workflow(public=True, signals={"go": Signal(int, public=True)}, shards=1)
def echo(w, n: int) -> int:
    return n + w.wait("wait", "go")


@app.consumer(["desk"])
def search(batch):
    taken.update(change.id for part in batch.parts for change in part.changes)


@app.service("finder", public=True).method()
def find(_, id: str) -> bool:
    if id not in taken:
        raise Reject(404, "not_taken")
    return True


app.serve(port=0)
