"""Call a Shardkeel cluster with a Client, and host entities, services and workflows for it with an App."""

from ._call import Call
from ._client.client import Client, ServiceRef
from ._client.entities import EntityRef
from ._client.errors import Error, NotApplied, OutcomeUnknown, Problem, ReadFailed, Unsuccessful
from ._client.indexes import IndexRef
from ._client.progress import MessageRef, RunRef
from ._client.results import Entry, Event, Page, Result, Status
from ._client.watch import Watch
from ._host.app import App
from ._host.consumers import Batch, Change, ChangedRow, EmittedEvent, Part
from ._host.endings import Fail, Reject, RetryAfter
from ._host.entities import EntityType
from ._host.flow import Attempt, Continue, Flow, Future, StepError
from ._host.handlers import Method, Retry
from ._host.services import Service
from ._host.tables import Index, Table
from ._host.turn import Access, Context, Ended, Rejection, Reply, Tick, Turn
from ._host.webhooks import Command, WebhookRequest
from ._host.workflows import Schedule, Signal, Workflow
from ._json import DecodeError, decode
from ._schema import Schema

__all__ = [
    "Access", "App", "Attempt", "Batch", "Call", "Change", "ChangedRow", "Client", "Command", "Context", "Continue", "DecodeError",
    "EmittedEvent", "Ended", "EntityRef", "EntityType", "Entry", "Error", "Event", "Fail", "Flow", "Future", "Index", "IndexRef",
    "MessageRef", "Method", "NotApplied", "OutcomeUnknown", "Page", "Part", "Problem", "ReadFailed", "Reject", "Rejection", "Reply",
    "Result", "Retry", "RetryAfter", "RunRef", "Schedule", "Schema", "Service", "ServiceRef", "Signal", "Status", "StepError", "Table",
    "Tick", "Turn", "Unsuccessful", "Watch", "WebhookRequest", "Workflow", "decode",
]
