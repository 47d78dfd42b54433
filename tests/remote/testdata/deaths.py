"""Deposits into an account and watches it, until the account "stop" exists. Each deposit must be seen once, and in order."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from shardkeel import Client, ReadFailed

WRITERS, LAST = 4, 999_999
client = Client(os.environ["GATEWAYS"].split(), token=os.environ["SHARDKEEL_TOKEN"])
account = client.entity("account", sys.argv[1])
unseen = threading.Semaphore(40)  # so that the watch too must go on between two deaths


def stopped():
    try:
        return client.entity("account", "stop").view()
    except ReadFailed as error:
        assert error.code == "not_found", error


def write(first):
    amounts = []
    for amount in count(first, WRITERS):
        assert unseen.acquire(timeout=30), "the watch has stalled"
        account.command("deposit", {"amount": amount})
        amounts.append(amount)
        if len(amounts) % 10 == 0 and stopped():
            return amounts


def read(events):
    amounts = []
    for event in events:
        assert event.name == "credited", event
        if event.value["amount"] == LAST:
            return amounts
        amounts.append(event.value["amount"])
        unseen.release()


with ThreadPoolExecutor(WRITERS + 1) as pool, account.watch() as events:
    assert next(events).name == "view"
    reading = pool.submit(read, events)
    written = list(pool.map(write, range(1, WRITERS + 1)))
    balance = account.command("deposit", {"amount": LAST}).value["balance"]
    seen = reading.result(30)

for writer, amounts in enumerate(written):
    assert [amount for amount in seen if (amount - 1) % WRITERS == writer] == amounts, (amounts, seen)
assert balance == sum(seen) + LAST, (balance, seen)
print(len(seen), "deposits")
