"""Calls the bank through the gateways whose URLs are its arguments."""

import os
import sys
import uuid
from dataclasses import dataclass

from shardkeel import Client, NotApplied


@dataclass
class Account:
    balance: int
    pending: int


with Client(sys.argv[1:] or "http://127.0.0.1:8080", token=os.environ.get("SHARDKEEL_TOKEN")) as bank:
    payer, payee = f"ann-{uuid.uuid4()}", f"bob-{uuid.uuid4()}"
    ann, bob = bank.entity("account", payer), bank.entity("account", payee)
    print("ann has", ann.command("deposit", {"amount": 100}).into(Account).balance)

    with bob.watch() as events:
        ann.command("transfer", {"to": payee, "amount": 30})
        credit = next(event for event in events if event.name == "credited")
        print("bob got", credit.value["amount"])

    try:
        ann.command("transfer", {"to": payee, "amount": 1000})
    except NotApplied as refusal:
        print("refused:", refusal.code)

    payout = bank.workflow("payout", str(uuid.uuid4()))
    payout.start({"account": payer, "amount": 20, "iban": "DE02"})
    payout.signal("approve", {"ok": True})
    print("wired as", payout.result(timeout=60).value["reference"])
    print("ann has", ann.view().into(Account).balance)
