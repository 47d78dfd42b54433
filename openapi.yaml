# Keys are sorted. After a change, run: go generate ./internal/http ./client/...
components:
  headers:
    Allow:
      description: The HTTP methods that the resource takes. It can be empty.
      schema:
        type: string
    CacheControl:
      description: Keeps caches from answering without the entity's owner.
      required: true
      schema:
        type: string
    ETag:
      description: >-
        The entity's version after the call: opaque, and never used twice for one id. It is
        absent while nothing is stored.
      schema:
        pattern: ^"[^"]+"$
        type: string
    IdempotentReplayed:
      description: Present, as `true`, if this is the stored answer to an earlier request with the key.
      schema:
        type: boolean
    Location:
      description: The path at which the command's status is read, and at which it is cancelled.
      schema:
        type: string
    PreferenceApplied:
      description: Always `respond-async`.
      required: true
      schema:
        type: string
    RetryAfter:
      description: Seconds to wait before the next try.
      required: true
      schema:
        minimum: 1
        type: integer
    WWWAuthenticate:
      description: The `Bearer` challenge of RFC 6750.
      required: true
      schema:
        type: string
  parameters:
    Delay:
      description: >-
        Runs the command after this time, and implies `Prefer: respond-async`. It is a duration
        with a unit, from `0s` to `8784h`.
      example: 90s
      in: header
      name: Shardkeel-Delay
      schema:
        type: string
    ID:
      description: >-
        1 to 512 bytes of UTF-8 with no control characters, other than `.` and `..`. It is percent-decoded
        once and compared byte for byte. A proxy may rewrite a path, so any id can also be given
        as the query parameter `_id`, with `-` here.
      in: path
      name: id
      required: true
      schema:
        type: string
    IdempotencyKey:
      description: >-
        1 to 255 bytes of printable ASCII, bare or in double quotes. A repeat by the same caller to
        the same entity gets the first result or rejection again, for 24 hours by default. A local
        type answers 400.
      in: header
      name: Idempotency-Key
      schema:
        type: string
    IfMatch:
      description: >-
        Up to 32 quoted ETags, or `*` for any stored entity. Unless one matches, the answer
        is 412. A tag that a compressing proxy has made weak matches too.
      in: header
      name: If-Match
      schema:
        type: string
    IfNoneMatch:
      description: >-
        Up to 32 quoted ETags, or `*` for any stored entity. If one matches, a view or a query answers
        304 and any other call 412.
      in: header
      name: If-None-Match
      schema:
        type: string
    IndexFilter:
      description: >-
        The leading parts of the key that the entries have, each as a parameter under its JSON name. A
        key that is no object is `key`. A time is in RFC 3339.
      explode: true
      in: query
      name: filter
      schema:
        additionalProperties:
          type: string
        type: object
      style: form
    IndexName:
      description: The name of a public index of the type.
      in: path
      name: index
      required: true
      schema:
        type: string
    LastEventID:
      description: The id of the last event that the client has. The stream goes on after it.
      in: header
      name: Last-Event-ID
      schema:
        type: string
    LastEventIDQuery:
      description: '`Last-Event-ID` for a client that cannot set it. The header wins.'
      in: query
      name: _last_event_id
      schema:
        type: string
      x-go-name: LastEventIDQuery
    MessageID:
      description: The `message_id` of the command's 202.
      in: path
      name: message_id
      required: true
      schema:
        type: string
    Method:
      description: The name of a public method of the type, the singleton or the service.
      in: path
      name: method
      required: true
      schema:
        type: string
    Name:
      description: The name of a singleton, which matches `[a-z][a-z0-9_-]{0,63}`.
      in: path
      name: name
      required: true
      schema:
        type: string
    Prefer:
      description: >-
        With `respond-async` the answer is 202 once the command is stored, and `Location` says
        where its result will be. With `If-Match` or `If-None-Match`, or for a local type, that is 400.
        Other preferences are ignored.
      example: respond-async
      in: header
      name: Prefer
      schema:
        type: string
    PreferRunWait:
      description: >-
        With `wait=N` the answer comes when the run ends, or after N seconds, or when the gateway drains.
        An N above 60 counts as 60. A signal or a cancel waits only for a caller who may read the run.
      example: wait=10
      in: header
      name: Prefer
      schema:
        type: string
    PreferWait:
      description: >-
        With `wait=N` the answer comes when the status is no longer `pending`, or after N seconds, or when the gateway
        drains. An N above 60 counts as 60. Other preferences are ignored.
      example: wait=10
      in: header
      name: Prefer
      schema:
        type: string
    QueryInput:
      description: >-
        The fields of the query's input, each as a parameter of its own: a scalar, or a repeated
        scalar for a list.
      explode: true
      in: query
      name: input
      schema:
        additionalProperties: true
        type: object
      style: form
    Role:
      description: Only routees on workers with this role are chosen.
      in: query
      name: role
      schema:
        type: string
    RoutingKey:
      description: >-
        Calls with one key reach one routee while the listing stays the same. `rendezvous` needs
        it, and no other strategy takes it.
      in: query
      name: routing_key
      schema:
        type: string
    Service:
      description: The name of a public service, which matches `[a-z][a-z0-9_-]{0,63}`.
      in: path
      name: service
      required: true
      schema:
        type: string
    SignalName:
      description: The name of a public signal of the workflow.
      in: path
      name: signal
      required: true
      schema:
        type: string
    Strategy:
      description: >-
        How routees are chosen; by default as the service declares. A service that declares `rendezvous`
        refuses any other.
      in: query
      name: strategy
      schema:
        enum:
          - broadcast
          - random
          - rendezvous
          - round_robin
        type: string
    Ticket:
      description: A ticket for this stream, in place of a bearer token. The header wins.
      in: query
      name: _ticket
      schema:
        type: string
      x-go-name: TicketQuery
    Type:
      description: The name of an entity type, which matches `[a-z][a-z0-9_-]{0,63}`.
      in: path
      name: type
      required: true
      schema:
        type: string
    WorkflowName:
      description: The name of a workflow, which matches `[a-z][a-z0-9_-]{0,63}`.
      in: path
      name: name
      required: true
      schema:
        type: string
  responses:
    Accepted:
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Receipt'
      description: The command is stored, and will take effect once.
      headers:
        Idempotent-Replayed:
          $ref: '#/components/headers/IdempotentReplayed'
        Location:
          $ref: '#/components/headers/Location'
        Preference-Applied:
          $ref: '#/components/headers/PreferenceApplied'
    AlreadyStarted:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: '`already_started`: the message is running, or has run.'
    BadRequest:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: '`invalid_id`, `invalid_input` or `invalid_request`; the detail names the
        cause.'
    Busy:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: '`busy`: a queue is full, and nothing was applied.'
      headers:
        Retry-After:
          $ref: '#/components/headers/RetryAfter'
    Events:
      content:
        text/event-stream:
          example: |+
            id: a1
            event: view
            data: {"free":3}

            id: a2
            event: sold
            data: {"seat":7}

      description: >-
        Server-sent events, each with an opaque `id`, a name and one line of JSON. The first is
        `view`, whose data is the public view, or `null` if nothing is stored or there is no view.
        Every later event follows, in order. A resumed stream has no `view`. Where events can no
        longer be given, `reset` comes in their place, with the current view. A request that accepts
        `text/event-stream` alone, as an `EventSource` does, gets the events `open` and `error` as
        `_open` and `_error`, and in place of a 429, 503 or 504 an empty stream with a `retry` time.
      headers:
        Cache-Control:
          $ref: '#/components/headers/CacheControl'
    Failed:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: >-
        `handler_failed`: the code that served the request failed, and nothing was applied.
    Forbidden:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: >-
        `forbidden`: the token lacks the scope, and `WWW-Authenticate` then says `insufficient_scope`.
        A gateway without keys gives it for a write from
        another origin, and on loopback for a `Host` that is not this machine's.
    IdempotencyMismatch:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: >-
        `idempotency_mismatch`: the key was used with another method or input. A handler can
        reject with this status too.
      headers:
        Idempotent-Replayed:
          $ref: '#/components/headers/IdempotentReplayed'
    IndexUnavailable:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: '`index_building`: the index is not whole yet. `unavailable`: the query cannot be served now.'
      headers:
        Retry-After:
          $ref: '#/components/headers/RetryAfter'
    MethodNotAllowed:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: '`method_not_allowed`: the resource does not take this HTTP method.'
      headers:
        Allow:
          $ref: '#/components/headers/Allow'
    NotFound:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: >-
        `unknown_type`, `unknown_method`, or `not_found` for a route or a stored entity that
        does not exist.
    OutcomeUnknown:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: '`outcome_unknown`: the request may or may not have been applied.'
    PreconditionFailed:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: '`precondition_failed`: `If-Match` or `If-None-Match` did not hold.'
    Rejected:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: A handler's rejection, with a status and a code of its own. Nothing was applied.
      headers:
        Idempotent-Replayed:
          $ref: '#/components/headers/IdempotentReplayed'
    RunConflict:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: >-
        `already_started`: the id has a run with another input. `already_ended`: the run, or its last
        wait for the signal, has ended.
      headers:
        Idempotent-Replayed:
          $ref: '#/components/headers/IdempotentReplayed'
    TooLarge:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: '`too_large`: the body, or the state that it would lead to, is over its limit.'
    Unauthenticated:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: >-
        `unauthenticated`: the bearer token is missing, or is not the secret of a key.
      headers:
        WWW-Authenticate:
          $ref: '#/components/headers/WWWAuthenticate'
    Unavailable:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: '`unavailable`: the request cannot be served now, and nothing was applied.'
      headers:
        Retry-After:
          $ref: '#/components/headers/RetryAfter'
    UnknownIndex:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: '`unknown_type`, or `unknown_index` if the type has no public index of that name.'
    UnsupportedEncoding:
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
      description: '`unsupported_encoding`: the body has a `Content-Encoding`.'
  schemas:
    BroadcastResult:
      additionalProperties: true
      description: How far a broadcast got.
      properties:
        delivered:
          description: The routees that took the message into their mailbox.
          minimum: 0
          type: integer
        failed:
          description: The routees that refused it, or did not confirm it in time.
          minimum: 0
          type: integer
      required:
        - delivered
        - failed
      type: object
    CommandStage:
      description: >-
        `done` comes with `result`. `rejected` and `failed` come with `problem`, and leave a dead letter;
        if an operator retries that, the command is `pending` again.
      enum:
        - cancelled
        - done
        - failed
        - pending
        - rejected
      type: string
    CommandStatus:
      additionalProperties: true
      description: How far an async command has got.
      properties:
        problem:
          $ref: '#/components/schemas/Problem'
        result:
          description: What its handler returned, or `{}`.
          x-go-type: json.RawMessage
          x-go-type-skip-optional-pointer: true
        status:
          $ref: '#/components/schemas/CommandStage'
      required:
        - status
      type: object
    Health:
      additionalProperties: true
      description: The answer to a probe that passed.
      properties:
        status:
          description: Always `ok`.
          type: string
      required:
        - status
      type: object
    IndexCount:
      additionalProperties: true
      description: How many entries of an index pass a filter.
      properties:
        count:
          format: int64
          minimum: 0
          type: integer
      required:
        - count
      type: object
    IndexItem:
      additionalProperties: true
      description: One entry of an index.
      properties:
        id:
          description: The id of the entity that has the entry.
          type: string
        key:
          description: An object with the key's parts, or its one part. A time is in UTC.
          x-go-type: json.RawMessage
          x-go-type-skip-optional-pointer: true
        value:
          description: What the index keeps beside the key.
          x-go-type: json.RawMessage
          x-go-type-skip-optional-pointer: true
      required:
        - id
        - key
        - value
      type: object
    IndexOrder:
      enum:
        - asc
        - desc
      type: string
    IndexPage:
      additionalProperties: true
      description: A page of an index. It is no snapshot; each entry was there at some moment during the query.
      properties:
        cursor:
          description: Asks for the next page, on any gateway. The last page has none.
          type: string
        items:
          description: In the order of their keys, and then of their ids.
          items:
            $ref: '#/components/schemas/IndexItem'
          type: array
      required:
        - items
      type: object
    Presence:
      additionalProperties: true
      description: Who is present at an entity.
      properties:
        present:
          items:
            $ref: '#/components/schemas/PresenceMember'
          type: array
      required:
        - present
      type: object
    PresenceMember:
      additionalProperties: true
      description: One watch that has joined an entity.
      properties:
        caller:
          description: The name of its API key, or its JWT's subject. It is empty on a gateway without credentials.
          type: string
        data:
          description: What it says of itself, which is any JSON of at most 1 KiB.
          x-go-type: json.RawMessage
        key:
          description: It names the watch, and no later one.
          type: string
      required:
        - caller
        - data
        - key
      type: object
    Problem:
      additionalProperties: true
      description: An error, as RFC 9457 lays it out.
      properties:
        code:
          description: What went wrong, for programs. The set is open, because handlers add
            their own.
          minLength: 1
          type: string
        detail:
          description: What went wrong and what to do, for people.
          type: string
        key:
          description: What the request's idempotency key has to do with the error, if anything. With `refused`,
            the same request with no key would be taken. With `needed`, repeat it only with the same key.
          enum:
            - refused
            - needed
          type: string
        outcome:
          description: Whether this request may have taken effect.
          enum:
            - not_applied
            - unknown
          type: string
        status:
          description: The HTTP status.
          maximum: 599
          minimum: 400
          type: integer
        step:
          description: The index, from 0, of the transaction's step that has failed.
          minimum: 0
          type: integer
        title:
          description: The name of the status.
          type: string
        trace_id:
          description: The request's trace, which its log lines name too.
          pattern: ^[0-9a-f]{32}$
          type: string
        type:
          description: Always `about:blank`; `code` tells problems apart.
          type: string
      required:
        - code
        - detail
        - outcome
        - status
        - title
        - trace_id
        - type
      type: object
    Receipt:
      additionalProperties: true
      description: A command that will run later.
      properties:
        message_id:
          description: The id that its handler sees, and that it has if it becomes a dead letter.
          minLength: 1
          type: string
      required:
        - message_id
      type: object
    RunStage:
      description: >-
        A run is `running`, `waiting` or `parked` until it ends as `done`, `failed` or `cancelled`. A
        parked one needs other code or an operator.
      enum:
        - cancelled
        - done
        - failed
        - parked
        - running
        - waiting
      type: string
    RunStatus:
      additionalProperties: true
      description: >-
        How far a workflow's run has got. A `failed` one has a `problem`: a rejection, or `timed_out`,
        `step_failed`, `handler_failed` or `killed`.
      properties:
        cancelling:
          description: A cancel has been accepted, and the run has not ended.
          type: boolean
        ended_at:
          format: date-time
          type: string
        expires_at:
          description: When an ended run is removed, and its id is free again.
          format: date-time
          type: string
        problem:
          $ref: '#/components/schemas/Problem'
        result:
          description: What a run that is `done` has returned.
          x-go-type: json.RawMessage
          x-go-type-skip-optional-pointer: true
        started_at:
          format: date-time
          type: string
        status:
          $ref: '#/components/schemas/RunStage'
        updated_at:
          description: When the status last changed.
          format: date-time
          type: string
      required:
        - started_at
        - status
        - updated_at
      type: object
    SignalWithStart:
      additionalProperties: false
      description: A signal, and what its run is started with if the id has none.
      properties:
        signal:
          description: The signal's input.
          x-go-type: json.RawMessage
          x-go-type-skip-optional-pointer: true
        start:
          description: The run's input.
          x-go-type: json.RawMessage
          x-go-type-skip-optional-pointer: true
      type: object
    StreamTicket:
      additionalProperties: true
      properties:
        expires_at:
          description: When the ticket expires, and a stream that it opened ends.
          format: date-time
          type: string
        ticket:
          description: The value for `_ticket`. It needs no percent-encoding.
          type: string
      required:
        - expires_at
        - ticket
      type: object
    Transaction:
      additionalProperties: false
      description: Calls that take effect together or not at all.
      properties:
        steps:
          description: Those of one entity run in this order.
          items:
            $ref: '#/components/schemas/TransactionStep'
          maxItems: 100
          minItems: 1
          type: array
      required:
        - steps
      type: object
    TransactionResult:
      additionalProperties: true
      description: What one step has given.
      properties:
        result:
          description: What its handler returned, or `{}`.
          x-go-type: json.RawMessage
        version:
          description: The entity's version after the step, without an ETag's quotes. It is absent while nothing is stored.
          type: string
      required:
        - result
      type: object
    TransactionResults:
      additionalProperties: true
      description: The answer to a transaction that has committed.
      properties:
        results:
          description: In the order of the steps.
          items:
            $ref: '#/components/schemas/TransactionResult'
          type: array
      required:
        - results
      type: object
    TransactionStep:
      additionalProperties: false
      description: One call of a transaction. It has a `type` and an `id`, or else a `singleton`.
      properties:
        id:
          description: The entity's id, with no percent-encoding.
          type: string
        if_match:
          description: >-
            A version, an ETag, or `*` for any stored entity. Unless the entity had it before the
            transaction, the answer is 412.
          minLength: 1
          type: string
        input:
          description: The input of a command or a query.
          x-go-type: json.RawMessage
          x-go-type-skip-optional-pointer: true
        method:
          description: A public command or query, `view` or `delete`.
          type: string
        singleton:
          description: The name of a singleton.
          type: string
        type:
          description: The name of an entity type that is not local.
          type: string
      required:
        - method
      type: object
    Value:
      description: Any JSON value. The method decides its shape.
      x-go-type: json.RawMessage
  securitySchemes:
    bearer:
      description: >-
        The secret of an API key, or a JWT. A GET needs the scope `read`, and a POST or DELETE
        `write`, which includes `read`; a transaction needs that of each step. Either may be narrowed
        to a name, a method, and an id or its prefix. A gateway
        with neither keys nor JWT settings ignores it.
      scheme: bearer
      type: http
info:
  description: >-
    Calls entities, singletons and services, runs workflows, and queries indexes. A sharded entity has one owner,
    runs one message at a time, and answers once Redis holds the result. A singleton is such an entity without an id.
    A service is a set of interchangeable routees.
    Every GET also answers HEAD, and one trailing slash is ignored. A path that
    is not listed gives a 404 problem, and an HTTP method that is not listed a 405 problem.
  license:
    name: Apache-2.0
  title: Shardkeel API
  version: '1'
openapi: 3.0.3
paths:
  /healthz:
    get:
      description: It never depends on Redis.
      operationId: getHealth
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
          description: The process is alive.
        '403':
          $ref: '#/components/responses/Forbidden'
      security: []
      summary: Check that the process answers
      tags:
        - gateway
  /openapi.json:
    get:
      operationId: getOpenAPI
      responses:
        '200':
          content:
            application/json:
              schema:
                additionalProperties: true
                type: object
          description: This document, with a typed path for each public method and index now in the cluster.
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '429':
          $ref: '#/components/responses/Busy'
        '503':
          $ref: '#/components/responses/Unavailable'
      summary: Get this document
      tags:
        - gateway
  /readyz:
    get:
      description: A gateway is ready from its first view of the cluster until it drains.
      operationId: getReadiness
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
          description: The gateway is ready.
        '403':
          $ref: '#/components/responses/Forbidden'
        '503':
          $ref: '#/components/responses/Unavailable'
      security: []
      summary: Check that the gateway takes calls
      tags:
        - gateway
  /v1/entities/{type}/{id}:
    delete:
      description: The answer is 405 if the type does not allow it.
      operationId: deleteEntity
      parameters:
        - $ref: '#/components/parameters/IdempotencyKey'
        - $ref: '#/components/parameters/IfMatch'
        - $ref: '#/components/parameters/IfNoneMatch'
      responses:
        '204':
          description: No state is stored any more.
          headers:
            Idempotent-Replayed:
              $ref: '#/components/headers/IdempotentReplayed'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '412':
          $ref: '#/components/responses/PreconditionFailed'
        '422':
          $ref: '#/components/responses/IdempotencyMismatch'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Delete an entity's state
      tags:
        - entities
    get:
      description: The answer is 404 if no state is stored, and 405 if the type has no view.
      operationId: getEntity
      parameters:
        - $ref: '#/components/parameters/IfMatch'
        - $ref: '#/components/parameters/IfNoneMatch'
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Value'
          description: The view.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            ETag:
              $ref: '#/components/headers/ETag'
        '304':
          description: '`If-None-Match` lists the current version.'
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            ETag:
              $ref: '#/components/headers/ETag'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '412':
          $ref: '#/components/responses/PreconditionFailed'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Read an entity's public view
      tags:
        - entities
    parameters:
      - $ref: '#/components/parameters/Type'
      - $ref: '#/components/parameters/ID'
  /v1/entities/{type}/{id}/_consumers/{consumer}:
    get:
      description: >-
        The status is `done` once the consumer has taken all that the entity had committed when the request came, and
        `pending` before that. It is 404 if no consumer of that name takes the type. `Authorize` judges it as the view.
      operationId: getConsumed
      parameters:
        - $ref: '#/components/parameters/PreferWait'
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CommandStatus'
          description: Whether it has.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            Preference-Applied:
              description: The wait that was allowed, as `wait=N`.
              schema:
                type: string
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '429':
          $ref: '#/components/responses/Busy'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Wait until a consumer of the change feed has the entity's writes
      tags:
        - entities
    parameters:
      - $ref: '#/components/parameters/Type'
      - $ref: '#/components/parameters/ID'
      - description: The consumer's name.
        in: path
        name: consumer
        required: true
        schema:
          type: string
  /v1/entities/{type}/{id}/_events:
    get:
      description: >-
        The stream has no end of its own; when it closes, open it again with `Last-Event-ID`. The
        answer is 405 if there is no view, no event and no presence, or the type is local, and 429 if the
        gateway has its limit of streams.
      operationId: streamEvents
      parameters:
        - $ref: '#/components/parameters/LastEventID'
        - $ref: '#/components/parameters/LastEventIDQuery'
        - $ref: '#/components/parameters/Ticket'
      responses:
        '200':
          $ref: '#/components/responses/Events'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Follow an entity's events
      tags:
        - entities
    parameters:
      - $ref: '#/components/parameters/Type'
      - $ref: '#/components/parameters/ID'
  /v1/entities/{type}/{id}/_messages/{message_id}:
    delete:
      description: Only the caller that made the command can cancel it; any other gets 404. It is safe to repeat.
      operationId: cancelMessage
      responses:
        '204':
          description: The command never runs.
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '409':
          $ref: '#/components/responses/AlreadyStarted'
        '429':
          $ref: '#/components/responses/Busy'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Cancel an async command
      tags:
        - entities
    get:
      description: >-
        Only the caller that made the command can see it; any other gets 404. After its end the
        status is kept as long as an idempotency key.
      operationId: getMessage
      parameters:
        - $ref: '#/components/parameters/PreferWait'
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CommandStatus'
          description: The status, whatever became of the command.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            Preference-Applied:
              description: The wait that was allowed, as `wait=N`.
              schema:
                type: string
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '429':
          $ref: '#/components/responses/Busy'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Read or await the status of an async command
      tags:
        - entities
    parameters:
      - $ref: '#/components/parameters/Type'
      - $ref: '#/components/parameters/ID'
      - $ref: '#/components/parameters/MessageID'
  /v1/entities/{type}/{id}/_presence:
    get:
      description: >-
        These are the watches on sockets that have joined it, in the order in which they did. The caller needs
        what following its events would. The answer is 400 if the type does not declare presence.
      operationId: listPresent
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Presence'
          description: Who is present.
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: List who is present at an entity
      tags:
        - entities
    parameters:
      - $ref: '#/components/parameters/Type'
      - $ref: '#/components/parameters/ID'
  /v1/entities/{type}/{id}/_ticket:
    get:
      description: >-
        A ticket opens this one stream as the caller, on any gateway, for at most 15 minutes, and only
        while the key or JWT that got it would. It is for a client that cannot send a header,
        such as a browser's `EventSource`.
      operationId: getTicket
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/StreamTicket'
          description: The ticket.
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '429':
          $ref: '#/components/responses/Busy'
        '503':
          $ref: '#/components/responses/Unavailable'
      summary: Get a ticket for an entity's events
      tags:
        - entities
    parameters:
      - $ref: '#/components/parameters/Type'
      - $ref: '#/components/parameters/ID'
  /v1/entities/{type}/{id}/{method}:
    get:
      description: A query changes nothing. An absent id has the zero state, and stays absent.
      operationId: runQuery
      parameters:
        - $ref: '#/components/parameters/IfMatch'
        - $ref: '#/components/parameters/IfNoneMatch'
        - $ref: '#/components/parameters/QueryInput'
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Value'
          description: The query's result.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            ETag:
              $ref: '#/components/headers/ETag'
        '304':
          description: '`If-None-Match` lists the current version, and the result depends on nothing else.'
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            ETag:
              $ref: '#/components/headers/ETag'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '412':
          $ref: '#/components/responses/PreconditionFailed'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Run a query
      tags:
        - entities
    parameters:
      - $ref: '#/components/parameters/Type'
      - $ref: '#/components/parameters/ID'
      - $ref: '#/components/parameters/Method'
    post:
      description: >-
        A rejection that is replayed for its key has `Idempotent-Replayed`, whatever its status.
      operationId: runCommand
      parameters:
        - $ref: '#/components/parameters/IdempotencyKey'
        - $ref: '#/components/parameters/IfMatch'
        - $ref: '#/components/parameters/IfNoneMatch'
        - $ref: '#/components/parameters/Prefer'
        - $ref: '#/components/parameters/Delay'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Value'
        description: >-
          The command's input, read as JSON whatever its `Content-Type`. By default it can have
          1 MiB and 64 levels.
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Value'
          description: The command's result, or `{}` if it has none. Its change is committed.
          headers:
            ETag:
              $ref: '#/components/headers/ETag'
            Idempotent-Replayed:
              $ref: '#/components/headers/IdempotentReplayed'
        '202':
          $ref: '#/components/responses/Accepted'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '412':
          $ref: '#/components/responses/PreconditionFailed'
        '413':
          $ref: '#/components/responses/TooLarge'
        '415':
          $ref: '#/components/responses/UnsupportedEncoding'
        '422':
          $ref: '#/components/responses/IdempotencyMismatch'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Run a command
      tags:
        - entities
  /v1/hooks/{name}:
    parameters:
      - description: The webhook's name.
        in: path
        name: name
        required: true
        schema:
          type: string
    post:
      description: >-
        It takes no bearer token. The webhook's handler gets the exact bytes, the headers and the
        query string, and rejects a request whose signature is wrong with 401 `invalid_signature`.
        The answer is 404 unless a worker has declared the webhook, and 503 while none of those is up.
        It is safe to repeat.
      operationId: deliverWebhook
      requestBody:
        content:
          application/octet-stream:
            schema:
              format: binary
              type: string
        description: Any bytes, of any `Content-Type`. By default it can have 256 KiB.
      responses:
        '200':
          content:
            application/json:
              schema:
                additionalProperties: true
                properties:
                  status:
                    description: >-
                      `stored`: a command is stored, and will take effect once. `duplicate`: one was
                      stored under this event's key before. `ignored`: the handler wants none.
                    type: string
                required:
                  - status
                type: object
          description: The request needs no redelivery.
        '400':
          $ref: '#/components/responses/BadRequest'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/TooLarge'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      security: []
      summary: Deliver to a webhook
      tags:
        - gateway
  /v1/indexes/{type}/{index}:
    get:
      description: >-
        It sees every write that was answered before it began, and wakes no entity. It needs `read` on the
        whole type, unless the index goes by its caller or has an authorization of its own.
      operationId: queryIndex
      parameters:
        - $ref: '#/components/parameters/IndexFilter'
        - description: The least value of the first part of the key that is not given. It is included.
          in: query
          name: _from
          schema:
            type: string
          x-go-name: From
        - description: Where the first part of the key that is not given ends. It is not included.
          in: query
          name: _to
          schema:
            type: string
          x-go-name: To
        - description: The direction of the keys, which is `asc` by default.
          in: query
          name: _order
          schema:
            $ref: '#/components/schemas/IndexOrder'
          x-go-name: Order
        - description: The most entries that the page may have.
          in: query
          name: _limit
          schema:
            default: 100
            maximum: 1000
            minimum: 1
            type: integer
          x-go-name: Limit
        - description: The `cursor` of the previous page, which had the same filter and order. Leave it out for the first.
          in: query
          name: _cursor
          schema:
            type: string
          x-go-name: Cursor
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/IndexPage'
          description: A page.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/UnknownIndex'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/IndexUnavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Query an index
      tags:
        - indexes
    parameters:
      - $ref: '#/components/parameters/Type'
      - $ref: '#/components/parameters/IndexName'
  /v1/indexes/{type}/{index}/_count:
    get:
      description: >-
        It takes the filter of a query, and needs the same scope.
      operationId: countIndex
      parameters:
        - $ref: '#/components/parameters/IndexFilter'
        - description: The least value of the first part of the key that is not given. It is included.
          in: query
          name: _from
          schema:
            type: string
          x-go-name: From
        - description: Where the first part of the key that is not given ends. It is not included.
          in: query
          name: _to
          schema:
            type: string
          x-go-name: To
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/IndexCount'
          description: The count.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/UnknownIndex'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/IndexUnavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Count an index's entries
      tags:
        - indexes
    parameters:
      - $ref: '#/components/parameters/Type'
      - $ref: '#/components/parameters/IndexName'
  /v1/services/{service}/{method}:
    parameters:
      - $ref: '#/components/parameters/Service'
      - $ref: '#/components/parameters/Method'
    post:
      description: >-
        The call goes through a router, and is never resent. With no routee to choose the answer
        is 503 at once. `Idempotency-Key`, `Shardkeel-Delay`, `If-Match`, `If-None-Match` and
        a query parameter that is unknown, repeated or empty give 400.
      operationId: callService
      parameters:
        - $ref: '#/components/parameters/Role'
        - $ref: '#/components/parameters/RoutingKey'
        - $ref: '#/components/parameters/Strategy'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Value'
        description: >-
          The method's input, read as JSON whatever its `Content-Type`. By default it can have
          1 MiB and 64 levels.
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Value'
          description: The routee's result, or `{}` if it has none.
        '202':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/BroadcastResult'
          description: A broadcast was sent. It is not durable, and no result is kept.
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/TooLarge'
        '415':
          $ref: '#/components/responses/UnsupportedEncoding'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Call a service
      tags:
        - services
  /v1/singletons/{name}:
    get:
      description: The answer is 404 if no state is stored, and 405 if the singleton has no view.
      operationId: getSingleton
      parameters:
        - $ref: '#/components/parameters/IfMatch'
        - $ref: '#/components/parameters/IfNoneMatch'
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Value'
          description: The view.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            ETag:
              $ref: '#/components/headers/ETag'
        '304':
          description: '`If-None-Match` lists the current version.'
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            ETag:
              $ref: '#/components/headers/ETag'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '412':
          $ref: '#/components/responses/PreconditionFailed'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Read a singleton's public view
      tags:
        - singletons
    parameters:
      - $ref: '#/components/parameters/Name'
  /v1/singletons/{name}/_consumers/{consumer}:
    get:
      description: >-
        The status is `done` once the consumer has taken all that the singleton had committed when the request came, and
        `pending` before that. It is 404 if no consumer of that name takes the type. `Authorize` judges it as the view.
      operationId: getSingletonConsumed
      parameters:
        - $ref: '#/components/parameters/PreferWait'
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CommandStatus'
          description: Whether it has.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            Preference-Applied:
              description: The wait that was allowed, as `wait=N`.
              schema:
                type: string
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '429':
          $ref: '#/components/responses/Busy'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Wait until a consumer of the change feed has the singleton's writes
      tags:
        - singletons
    parameters:
      - $ref: '#/components/parameters/Name'
      - description: The consumer's name.
        in: path
        name: consumer
        required: true
        schema:
          type: string
  /v1/singletons/{name}/_events:
    get:
      description: >-
        The stream has no end of its own; when it closes, open it again with `Last-Event-ID`. The
        answer is 405 if there is neither a view nor an event, and 429 if the
        gateway has its limit of streams.
      operationId: streamSingletonEvents
      parameters:
        - $ref: '#/components/parameters/LastEventID'
        - $ref: '#/components/parameters/LastEventIDQuery'
        - $ref: '#/components/parameters/Ticket'
      responses:
        '200':
          $ref: '#/components/responses/Events'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Follow a singleton's events
      tags:
        - singletons
    parameters:
      - $ref: '#/components/parameters/Name'
  /v1/singletons/{name}/_messages/{message_id}:
    delete:
      description: Only the caller that made the command can cancel it; any other gets 404. It is safe to repeat.
      operationId: cancelSingletonMessage
      responses:
        '204':
          description: The command never runs.
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '409':
          $ref: '#/components/responses/AlreadyStarted'
        '429':
          $ref: '#/components/responses/Busy'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Cancel a singleton's async command
      tags:
        - singletons
    get:
      description: >-
        Only the caller that made the command can see it; any other gets 404. After its end the
        status is kept as long as an idempotency key.
      operationId: getSingletonMessage
      parameters:
        - $ref: '#/components/parameters/PreferWait'
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CommandStatus'
          description: The status, whatever became of the command.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            Preference-Applied:
              description: The wait that was allowed, as `wait=N`.
              schema:
                type: string
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '429':
          $ref: '#/components/responses/Busy'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Read or await the status of a singleton's async command
      tags:
        - singletons
    parameters:
      - $ref: '#/components/parameters/Name'
      - $ref: '#/components/parameters/MessageID'
  /v1/singletons/{name}/_presence:
    get:
      description: >-
        These are the watches on sockets that have joined it, in the order in which they did. The caller needs
        what following its events would. The answer is 400 if the type does not declare presence.
      operationId: listSingletonPresent
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Presence'
          description: Who is present.
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: List who is present at a singleton
      tags:
        - singletons
    parameters:
      - $ref: '#/components/parameters/Name'
  /v1/singletons/{name}/_ticket:
    get:
      description: >-
        A ticket opens this one stream as the caller, on any gateway, for at most 15 minutes, and only
        while the key or JWT that got it would. It is for a client that cannot send a header,
        such as a browser's `EventSource`.
      operationId: getSingletonTicket
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/StreamTicket'
          description: The ticket.
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '429':
          $ref: '#/components/responses/Busy'
        '503':
          $ref: '#/components/responses/Unavailable'
      summary: Get a ticket for a singleton's events
      tags:
        - singletons
    parameters:
      - $ref: '#/components/parameters/Name'
  /v1/singletons/{name}/{method}:
    get:
      description: A query changes nothing. Until the first write it sees the zero state.
      operationId: runSingletonQuery
      parameters:
        - $ref: '#/components/parameters/IfMatch'
        - $ref: '#/components/parameters/IfNoneMatch'
        - $ref: '#/components/parameters/QueryInput'
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Value'
          description: The query's result.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            ETag:
              $ref: '#/components/headers/ETag'
        '304':
          description: '`If-None-Match` lists the current version, and the result depends on nothing else.'
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            ETag:
              $ref: '#/components/headers/ETag'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '412':
          $ref: '#/components/responses/PreconditionFailed'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Run a singleton's query
      tags:
        - singletons
    parameters:
      - $ref: '#/components/parameters/Name'
      - $ref: '#/components/parameters/Method'
    post:
      description: >-
        A rejection that is replayed for its key has `Idempotent-Replayed`, whatever its status.
      operationId: runSingletonCommand
      parameters:
        - $ref: '#/components/parameters/IdempotencyKey'
        - $ref: '#/components/parameters/IfMatch'
        - $ref: '#/components/parameters/IfNoneMatch'
        - $ref: '#/components/parameters/Prefer'
        - $ref: '#/components/parameters/Delay'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Value'
        description: >-
          The command's input, read as JSON whatever its `Content-Type`. By default it can have
          1 MiB and 64 levels.
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Value'
          description: The command's result, or `{}` if it has none. Its change is committed.
          headers:
            ETag:
              $ref: '#/components/headers/ETag'
            Idempotent-Replayed:
              $ref: '#/components/headers/IdempotentReplayed'
        '202':
          $ref: '#/components/responses/Accepted'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '412':
          $ref: '#/components/responses/PreconditionFailed'
        '413':
          $ref: '#/components/responses/TooLarge'
        '415':
          $ref: '#/components/responses/UnsupportedEncoding'
        '422':
          $ref: '#/components/responses/IdempotencyMismatch'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Run a singleton's command
      tags:
        - singletons
  /v1/socket:
    get:
      description: >-
        This is a WebSocket with the subprotocol `shardkeel.v1`, which carries calls, watches and presence. A text frame holds
        one JSON message or an array of them. Each has an `id`, which its answers repeat, and an `op` of `auth`, `call`,
        `watch`, `unwatch` or `ping`. The token comes as a bearer token here, or in the first message. A web page
        must be of the gateway's own origin or a listed one. docs/socket.md has the messages and the close codes.
      operationId: openSocket
      responses:
        '101':
          description: The connection is now a WebSocket.
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '429':
          $ref: '#/components/responses/Busy'
        '503':
          $ref: '#/components/responses/Unavailable'
      security: []
      summary: Open a socket
      tags:
        - gateway
  /v1/transactions:
    post:
      description: >-
        All steps take effect, or none does. A step's failure is the problem of the whole call, with the
        step's index in `step`. Each step needs the scope that it would need alone. `Idempotency-Key`
        belongs to the caller and the set of entities, and is ignored where all steps only read.
        `If-Match`, `If-None-Match` and `Shardkeel-Delay` give 400.
      operationId: runTransaction
      parameters:
        - $ref: '#/components/parameters/IdempotencyKey'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Transaction'
        description: It is read as JSON whatever its `Content-Type`. By default it can have 1 MiB and 64 levels.
        required: true
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TransactionResults'
          description: The transaction has committed.
          headers:
            Idempotent-Replayed:
              $ref: '#/components/headers/IdempotentReplayed'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '412':
          $ref: '#/components/responses/PreconditionFailed'
        '413':
          $ref: '#/components/responses/TooLarge'
        '415':
          $ref: '#/components/responses/UnsupportedEncoding'
        '422':
          $ref: '#/components/responses/IdempotencyMismatch'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Run a transaction
      tags:
        - entities
  /v1/workflows/{name}/{id}:
    get:
      description: The answer is 404 for a run that was never started, or that has ended and been removed.
      operationId: getRun
      parameters:
        - $ref: '#/components/parameters/PreferRunWait'
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RunStatus'
          description: The status, whatever became of the run.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            Preference-Applied:
              description: The wait that was allowed, as `wait=N`.
              schema:
                type: string
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Read or await a run
      tags:
        - workflows
    parameters:
      - $ref: '#/components/parameters/WorkflowName'
      - $ref: '#/components/parameters/ID'
    post:
      description: >-
        An id has one run. The same input again gives that run, and another gives 409 `already_started`.
      operationId: startRun
      parameters:
        - $ref: '#/components/parameters/IdempotencyKey'
        - $ref: '#/components/parameters/PreferRunWait'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Value'
        description: The run's input, of up to 200 KiB.
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RunStatus'
          description: The request has preferred to wait, and the run has ended, in whatever way.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            Idempotent-Replayed:
              $ref: '#/components/headers/IdempotentReplayed'
            Preference-Applied:
              description: The wait that was allowed, as `wait=N`.
              schema:
                type: string
        '202':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RunStatus'
          description: It is durable.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            Idempotent-Replayed:
              $ref: '#/components/headers/IdempotentReplayed'
            Location:
              description: The path of the run's status.
              schema:
                type: string
            Preference-Applied:
              description: The wait that was allowed, as `wait=N`.
              schema:
                type: string
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '409':
          $ref: '#/components/responses/RunConflict'
        '413':
          $ref: '#/components/responses/TooLarge'
        '415':
          $ref: '#/components/responses/UnsupportedEncoding'
        '422':
          $ref: '#/components/responses/IdempotencyMismatch'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Start a run
      tags:
        - workflows
  /v1/workflows/{name}/{id}/_events:
    get:
      description: >-
        The `view` is the run's status. Then come `status` at each change of that, and the events that
        the run emits. The stream has no end of its own; when it closes, open it again with `Last-Event-ID`.
      operationId: streamRunEvents
      parameters:
        - $ref: '#/components/parameters/LastEventID'
        - $ref: '#/components/parameters/LastEventIDQuery'
        - $ref: '#/components/parameters/Ticket'
      responses:
        '200':
          $ref: '#/components/responses/Events'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Follow a run's events
      tags:
        - workflows
    parameters:
      - $ref: '#/components/parameters/WorkflowName'
      - $ref: '#/components/parameters/ID'
  /v1/workflows/{name}/{id}/_ticket:
    get:
      description: >-
        A ticket opens this one stream as the caller, on any gateway, for at most 15 minutes, and only
        while the key or JWT that got it would. It is for a client that cannot send a header, such as
        a browser's `EventSource`.
      operationId: getRunTicket
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/StreamTicket'
          description: The ticket.
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '429':
          $ref: '#/components/responses/Busy'
        '503':
          $ref: '#/components/responses/Unavailable'
      summary: Get a ticket for a run's events
      tags:
        - workflows
    parameters:
      - $ref: '#/components/parameters/WorkflowName'
      - $ref: '#/components/parameters/ID'
  /v1/workflows/{name}/{id}/cancel:
    parameters:
      - $ref: '#/components/parameters/WorkflowName'
      - $ref: '#/components/parameters/ID'
    post:
      description: The run learns of it at its next step or wait, and its undo steps run. It is safe
        to repeat.
      operationId: cancelRun
      parameters:
        - $ref: '#/components/parameters/IdempotencyKey'
        - $ref: '#/components/parameters/PreferRunWait'
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RunStatus'
          description: The request has preferred to wait, and the run has ended, in whatever way.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            Idempotent-Replayed:
              $ref: '#/components/headers/IdempotentReplayed'
            Preference-Applied:
              description: The wait that was allowed, as `wait=N`.
              schema:
                type: string
        '202':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RunStatus'
          description: It is durable.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            Idempotent-Replayed:
              $ref: '#/components/headers/IdempotentReplayed'
            Location:
              description: The path of the run's status.
              schema:
                type: string
            Preference-Applied:
              description: The wait that was allowed, as `wait=N`.
              schema:
                type: string
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '409':
          $ref: '#/components/responses/RunConflict'
        '413':
          $ref: '#/components/responses/TooLarge'
        '415':
          $ref: '#/components/responses/UnsupportedEncoding'
        '422':
          $ref: '#/components/responses/IdempotencyMismatch'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Cancel a run
      tags:
        - workflows
  /v1/workflows/{name}/{id}/signals/{signal}:
    parameters:
      - $ref: '#/components/parameters/WorkflowName'
      - $ref: '#/components/parameters/ID'
      - $ref: '#/components/parameters/SignalName'
    post:
      description: >-
        The run keeps the signal until it awaits it. The answer is 404 for an absent run, and 409 `already_ended`
        if it comes too late.
      operationId: signalRun
      parameters:
        - $ref: '#/components/parameters/IdempotencyKey'
        - $ref: '#/components/parameters/PreferRunWait'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Value'
        description: The signal's input, of up to 200 KiB.
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RunStatus'
          description: The request has preferred to wait, and the run has ended, in whatever way.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            Idempotent-Replayed:
              $ref: '#/components/headers/IdempotentReplayed'
            Preference-Applied:
              description: The wait that was allowed, as `wait=N`.
              schema:
                type: string
        '202':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RunStatus'
          description: It is durable.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            Idempotent-Replayed:
              $ref: '#/components/headers/IdempotentReplayed'
            Location:
              description: The path of the run's status.
              schema:
                type: string
            Preference-Applied:
              description: The wait that was allowed, as `wait=N`.
              schema:
                type: string
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '409':
          $ref: '#/components/responses/RunConflict'
        '413':
          $ref: '#/components/responses/TooLarge'
        '415':
          $ref: '#/components/responses/UnsupportedEncoding'
        '422':
          $ref: '#/components/responses/IdempotencyMismatch'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Signal a run
      tags:
        - workflows
  /v1/workflows/{name}/{id}/signals/{signal}/start:
    parameters:
      - $ref: '#/components/parameters/WorkflowName'
      - $ref: '#/components/parameters/ID'
      - $ref: '#/components/parameters/SignalName'
    post:
      description: >-
        Both are one commit. A run that exists gets the signal whatever it was started with. It needs
        the scopes of both.
      operationId: signalOrStartRun
      parameters:
        - $ref: '#/components/parameters/IdempotencyKey'
        - $ref: '#/components/parameters/PreferRunWait'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SignalWithStart'
        description: Both inputs.
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RunStatus'
          description: The request has preferred to wait, and the run has ended, in whatever way.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            Idempotent-Replayed:
              $ref: '#/components/headers/IdempotentReplayed'
            Preference-Applied:
              description: The wait that was allowed, as `wait=N`.
              schema:
                type: string
        '202':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RunStatus'
          description: It is durable.
          headers:
            Cache-Control:
              $ref: '#/components/headers/CacheControl'
            Idempotent-Replayed:
              $ref: '#/components/headers/IdempotentReplayed'
            Location:
              description: The path of the run's status.
              schema:
                type: string
            Preference-Applied:
              description: The wait that was allowed, as `wait=N`.
              schema:
                type: string
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthenticated'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '409':
          $ref: '#/components/responses/RunConflict'
        '413':
          $ref: '#/components/responses/TooLarge'
        '415':
          $ref: '#/components/responses/UnsupportedEncoding'
        '422':
          $ref: '#/components/responses/IdempotencyMismatch'
        '429':
          $ref: '#/components/responses/Busy'
        4XX:
          $ref: '#/components/responses/Rejected'
        '500':
          $ref: '#/components/responses/Failed'
        '503':
          $ref: '#/components/responses/Unavailable'
        '504':
          $ref: '#/components/responses/OutcomeUnknown'
      summary: Signal a run, and start it if need be
      tags:
        - workflows
security:
  - bearer: []
servers:
  - url: http://127.0.0.1:8080
tags:
  - description: Commands, queries, views, deletes, events and transactions.
    name: entities
  - description: The gateway process itself, and the webhooks that it receives.
    name: gateway
  - description: Finds entities by more than their ids.
    name: indexes
  - description: Calls through a router.
    name: services
  - description: Commands, queries, views and events of what runs once in the cluster.
    name: singletons
  - description: Starts, awaits, signals and cancels the runs of workflows.
    name: workflows
