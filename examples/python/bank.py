"""Accounts that transfer money exactly once, with a ledger each, an index, a service, a workflow and a webhook."""

import json
import os
import sys
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from shardkeel import App, Attempt, Command, Context, Flow, Reject, Reply, Retry, Schema, Signal, Turn, WebhookRequest

LIMIT = 1_000_000_000

Amount = Annotated[int, Schema(minimum=1, maximum=LIMIT)]
Id = Annotated[str, Schema(minLength=1, maxLength=64)]


@dataclass
class Account:
    balance: int = 0
    pending: int = 0  # transfers that have left and are not settled


@dataclass
class Line:
    amount: int
    balance: int  # afterwards
    time: datetime


@dataclass
class Money:
    amount: Amount


@dataclass
class Transfer:
    to: Id
    amount: Amount


app = App()
account = app.entity("account", Account, events=["credited"])
ledger = account.table("ledger", int, Line)


def book(t: Turn[Account], amount: int) -> None:
    if t.state.balance + amount < 0:
        raise Reject(409, "insufficient_funds", f"the balance is {t.state.balance}")
    t.state.balance += amount
    ledger.append(t, Line(amount, t.state.balance, t.now))


@account.view()
def view(t: Turn[Account]) -> Account:
    return t.state


@account.index(int, public=True)
def by_balance(id: str, state: Account) -> list[tuple[int, None]]:
    return [(state.balance, None)]


@account.command(public=True)
def deposit(t: Turn[Account], money: Money) -> Account:
    if t.state.balance + money.amount > LIMIT:
        raise Reject(409, "account_full", f"an account takes no deposit beyond {LIMIT}")
    book(t, money.amount)
    t.emit("credited", money)
    return t.state


@account.command()
def withdraw(t: Turn[Account], money: Money) -> None:
    book(t, -money.amount)


@account.command(public=True, must_exist=True, rejections={"insufficient_funds": 409})
def transfer(t: Turn[Account], order: Transfer) -> Account:
    # The debit, its line and the send commit together, or none does.
    book(t, -order.amount)
    t.state.pending += 1
    t.send(deposit(Money(order.amount)).to(order.to), reply_to=settled)
    return t.state


@account.command()
def settled(t: Turn[Account], reply: Reply[Money, Any]) -> None:
    t.state.pending -= 1
    if reply.rejection:
        book(t, reply.request.amount)
        t.send(bounced(Bounce(t.id)))


@dataclass
class Payments:
    payments: Annotated[list[Transfer], Schema(minItems=1, maxItems=99)]


@account.command(public=True, must_exist=True)
def pay_all(t: Turn[Account], order: Payments) -> Account:
    # All are paid or none is, so there is never anything to refund.
    debit = withdraw(Money(sum(payment.amount for payment in order.payments))).to(t.id)
    t.transact([debit, *(deposit(Money(payment.amount)).to(payment.to) for payment in order.payments)], reply_to=paid_all)
    t.state.pending += 1
    return t.state


@account.command()
def paid_all(t: Turn[Account], reply: Reply[Any, Any]) -> None:
    t.state.pending -= 1
    if reply.rejection:
        t.send(bounced(Bounce(t.id)))


@dataclass
class Page:
    before: Annotated[int, Schema(minimum=1, maximum=2**63 - 1)] | None = None


@dataclass
class NumberedLine(Line):
    line: int


@account.query(public=True, must_exist=True)
def statement(t: Turn[Account], page: Page) -> list[NumberedLine]:
    return [NumberedLine(line=n, **vars(line)) for n, line in ledger.scan(t, reverse=True, after=page.before, limit=50)]


def log(msg: str, **fields: object) -> None:
    sys.stdout.write(json.dumps({"msg": msg, **fields}) + "\n")
    sys.stdout.flush()


@dataclass
class Bounce:
    account: str


mail = app.service("mail", per_second=10)


@mail.method(timeout=30)
def bounced(c: Context, bounce: Bounce) -> None:
    # Outside I/O belongs here. It may repeat, so a mail server would get the message id as its idempotency key.
    log("a transfer bounced", account=bounce.account, key=c.message_id)


@dataclass
class Payout:
    account: Id
    amount: Amount
    iban: Id


@dataclass
class Approval:
    ok: bool


@dataclass
class Receipt:
    reference: str


@app.workflow(public=True, signals={"approve": Signal(Approval, public=True)}, events=["held"])
def payout(w: Flow, order: Payout) -> Receipt:
    """Wires money to another bank once that is approved. Unless it is wired, the account gets it back."""
    money = Money(order.amount)
    w.call("debit", withdraw(money).to(order.account)).get()
    w.undo("debit", lambda: w.call("refund", deposit(money).to(order.account)).get())
    w.emit("held", "held", money)
    if not w.wait("approval", "approve", seconds=24 * 3600, last_chance=True).ok:
        raise Reject(409, "refused", "the payout was not approved")
    return w.run("wire", lambda attempt: wire(attempt, order), timeout=30, retry=Retry(attempts=10)).into(Receipt)


def wire(attempt: Attempt, order: Payout) -> Receipt:
    # This too may repeat, so the other bank would get the attempt's key.
    log("a payout is wired", iban=order.iban, amount=order.amount, key=attempt.key)
    return Receipt(attempt.key)


@dataclass
class Payment:
    account: str
    amount: int


def payments(request: WebhookRequest) -> Command:
    event = request.verify_standard(os.environ["PAYMENTS_SECRET"])
    payment = request.into(Payment)
    if not 1 <= payment.amount <= LIMIT:  # a stored command is not held to its schema
        raise Reject(400, "invalid_input", f"a payment has an amount from 1 to {LIMIT}")
    return Command(deposit(Money(payment.amount)).to(payment.account), key=event)


if os.environ.get("PAYMENTS_SECRET"):
    app.webhook()(payments)

if __name__ == "__main__":
    app.serve(os.environ.get("HOST", "127.0.0.1"), int(os.environ.get("PORT", "9000")))
