"""Accounts that transfer money exactly once, with a ledger each, an index, a service and a workflow for the outside world."""

import json
import os
import sys
from typing import Any, TypedDict

from shardkeel import Handlers, Index, Reject, Reply, Step, Table, Turn, server, verify_standard, webhook_body
from workflows import Attempt, Flow, Signal, Workflow

LIMIT = 1_000_000_000
PAYMENTS_SECRET = os.environ.get("PAYMENTS_SECRET", "")


class Account(TypedDict):
    balance: int
    pending: int  # transfers that have left and are not settled


class Line(TypedDict):
    amount: int
    balance: int  # afterwards
    time: str


def record(**properties: object) -> object:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


INTEGER = {"type": "integer"}
AMOUNT = {"type": "integer", "minimum": 1, "maximum": LIMIT}
ID = {"type": "string", "minLength": 1, "maxLength": 64}
ACCOUNT = record(balance=INTEGER, pending=INTEGER)
PAGE = {"type": "object", "properties": {"before": {"type": "integer", "minimum": 1, "maximum": 2**63 - 1}}, "additionalProperties": False}
PAYMENTS = {"type": "array", "minItems": 1, "maxItems": 99, "items": record(to=ID, amount=AMOUNT)}
LINES = {"type": "array", "items": record(line=INTEGER, amount=INTEGER, balance=INTEGER, time={"type": "string"})}

LEDGER = Table[int, Line]("ledger", "integer")
BY_BALANCE = Index("by_balance", "integer", lambda _id, account: [(account["balance"], {})], public=True)


def payout(w: Flow, order: Any) -> object:
    """Wires money to another bank once that is approved. Unless it is wired, the account gets it back."""
    account, money = order["account"], {"amount": order["amount"]}
    w.call("debit", "withdraw", money, type="account", id=account).get()
    w.undo("debit", lambda: w.call("refund", "deposit", money, type="account", id=account).get())
    w.emit("held", "held", money)
    if not w.wait("approval", "approve", seconds=24 * 3600, last_chance=True)["ok"]:
        raise Reject(409, "refused", "the payout was not approved")
    return w.run("wire", lambda attempt: wire(attempt, order), timeout=30, retry={"attempts": 10}).get()


def wire(attempt: Attempt, order: Any) -> object:
    # Outside I/O belongs here. It may repeat, so the other bank would get the attempt's key as its idempotency key.
    log("a payout is wired", iban=order["iban"], amount=order["amount"], key=attempt.key)
    return {"reference": attempt.key}


PAYOUT = Workflow(
    "payout",
    payout,
    public=True,
    input=record(account=ID, amount=AMOUNT, iban=ID),
    output=record(reference={"type": "string"}),
    signals={"approve": Signal(public=True, input=record(ok={"type": "boolean"}))},
    events=["held"],
)

MANIFEST = {
    "protocol": 1,
    "types": [
        {
            "name": "account",
            "view": {"output": ACCOUNT},
            "events": ["credited"],
            "tables": [LEDGER],
            "indexes": [BY_BALANCE],
            "methods": {
                "deposit": {"kind": "command", "public": True, "input": record(amount=AMOUNT), "output": ACCOUNT},
                "transfer": {
                    "kind": "command",
                    "public": True,
                    "must_exist": True,
                    "input": record(to=ID, amount=AMOUNT),
                    "output": ACCOUNT,
                    "rejections": [{"status": 409, "code": "insufficient_funds"}],
                },
                "settled": {"kind": "command"},
                "pay_all": {"kind": "command", "public": True, "must_exist": True, "input": record(payments=PAYMENTS), "output": ACCOUNT},
                "withdraw": {"kind": "command"},
                "paid_all": {"kind": "command"},
                "statement": {"kind": "query", "public": True, "must_exist": True, "input": PAGE, "output": LINES},
            },
        }
    ],
    "services": [{"name": "mail", "limits": {"per_second": 10}, "methods": {"bounced": {"input": record(account=ID), "timeout_ms": 30_000}}}],
    "workflows": [PAYOUT],
    "webhooks": [{"name": "payments"}] if PAYMENTS_SECRET else [],
}


def load(turn: Turn) -> Account:
    # Handlers change this very dict and return it, so members that a newer version has stored are kept.
    account: Account = turn["state"] or Account(balance=0, pending=0)
    return account


def shown(account: Account) -> Account:
    return Account(balance=account["balance"], pending=account["pending"])


def view(turn: Turn) -> Reply:
    return {"result": shown(load(turn))}


def book(turn: Turn, account: Account, amount: int) -> None:
    account["balance"] += amount
    LEDGER.append(turn, Line(amount=amount, balance=account["balance"], time=turn["time"]))


def statement(turn: Turn) -> Reply:
    before = turn["input"].get("before")
    lines = LEDGER.scan(turn, reverse=True, after=before and int(before), limit=50)
    return {"result": [dict(line, line=n) for n, line in lines]}


def deposit(turn: Turn) -> Reply:
    account, amount = load(turn), int(turn["input"]["amount"])
    if account["balance"] + amount > LIMIT:
        raise Reject(409, "account_full", f"an account takes no deposit beyond {LIMIT}")
    book(turn, account, amount)
    return {"state": account, "result": shown(account), "events": [{"name": "credited", "data": {"amount": amount}}]}


def debit(turn: Turn, account: Account, amount: int) -> None:
    if amount > account["balance"]:
        raise Reject(409, "insufficient_funds", f"the balance is {account['balance']}")
    book(turn, account, -amount)


def withdraw(turn: Turn) -> Reply:
    account = load(turn)
    debit(turn, account, int(turn["input"]["amount"]))
    return {"state": account, "result": shown(account)}


def transfer(turn: Turn) -> Reply:
    account, amount = load(turn), int(turn["input"]["amount"])
    debit(turn, account, amount)
    account["pending"] += 1
    # The debit, its line and the send commit together, or none does.
    return {
        "state": account,
        "result": shown(account),
        "sends": [{"type": "account", "id": turn["input"]["to"], "method": "deposit", "input": {"amount": amount}, "reply_to": "settled"}],
    }


def settled(turn: Turn) -> Reply:
    account = load(turn)
    account["pending"] -= 1
    reply: Reply = {"state": account, "result": {}}
    if "rejection" in turn["input"]:
        book(turn, account, turn["input"]["request"]["amount"])
        reply["sends"] = [{"service": "mail", "method": "bounced", "input": {"account": turn["id"]}}]
    return reply


def pay_all(turn: Turn) -> Reply:
    account, payments = load(turn), turn["input"]["payments"]
    account["pending"] += 1
    # All are paid or none is, so there is never anything to refund.
    steps = [Step(type="account", id=turn["id"], method="withdraw", input={"amount": sum(p["amount"] for p in payments)})]
    steps += [Step(type="account", id=p["to"], method="deposit", input={"amount": p["amount"]}) for p in payments]
    return {"state": account, "result": shown(account), "transactions": [{"steps": steps, "reply_to": "paid_all"}]}


def paid_all(turn: Turn) -> Reply:
    account = load(turn)
    account["pending"] -= 1
    reply: Reply = {"state": account, "result": {}}
    if "rejection" in turn["input"]:
        reply["sends"] = [{"service": "mail", "method": "bounced", "input": {"account": turn["id"]}}]
    return reply


def log(msg: str, **fields: object) -> None:
    sys.stdout.write(json.dumps({"msg": msg, **fields}) + "\n")
    sys.stdout.flush()


def bounced(turn: Turn) -> Reply:
    # Outside I/O belongs here. It may repeat, so a mail server would get the message id as its idempotency key.
    log("a transfer bounced", account=turn["input"]["account"], key=turn["message_id"])
    return {"result": {}}


def paid(turn: Turn) -> Reply:
    event = verify_standard(turn, PAYMENTS_SECRET)
    try:
        payment = json.loads(webhook_body(turn))
    except ValueError:
        payment = None
    match payment:
        # A stored command is not held to its schema, so the amount is checked here.
        case {"account": str(account), "amount": int(amount)} if 1 <= amount <= LIMIT:
            # The event's id is the key, so a redelivery deposits nothing.
            return {"result": None, "command": {"type": "account", "id": account, "method": "deposit", "key": event, "input": {"amount": amount}}}
    raise Reject(400, "invalid_input", f"a payment is JSON with an account, and an amount from 1 to {LIMIT}")


HANDLERS: Handlers = {
    ("account", "view"): view,
    ("account", "deposit"): deposit,
    ("account", "transfer"): transfer,
    ("account", "settled"): settled,
    ("account", "pay_all"): pay_all,
    ("account", "withdraw"): withdraw,
    ("account", "paid_all"): paid_all,
    ("account", "statement"): statement,
    ("mail", "bounced"): bounced,
    ("payments", "_webhook"): paid,
}


def main() -> None:
    secret = os.environ.get("SHARDKEEL_REMOTE_SECRET", "").strip()
    if not secret:
        sys.exit("set SHARDKEEL_REMOTE_SECRET to the workers' secret")
    address = os.environ.get("HOST", "127.0.0.1"), int(os.environ.get("PORT", "9000"))
    with server(address, secret.encode(), MANIFEST, HANDLERS) as endpoint:
        log("listening", url=f"http://{address[0]}:{endpoint.server_port}")
        endpoint.serve_forever()


if __name__ == "__main__":
    main()
