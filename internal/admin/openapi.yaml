openapi: 3.1.0
info:
  title: shardcar
  version: "1"
  description: |
    A sidecar's API, the call that it makes to its app (under `webhooks`), and the app's callbacks.
    Any sidecar answers for its whole namespace. Bodies are JSON whatever their Content-Type, of at most 1 MiB.
    Unknown fields and query parameters are refused. A list is paged: pass its `next` as `cursor` until it is empty.
    A page may be shorter than its `limit`. An order that fails says in `effect` whether it may have been done.
    `x-role` is the least role that a token needs: `read`, `submit` or `operate`. A lesser one gets 403.
security:
  - token: []
  - {}
tags:
  - {name: jobs, description: What jobs are doing and have done.}
  - {name: actions, description: Changes by an operator. They act on the whole cluster.}
  - {name: tasks, description: "Tasks, and the children and signals of workflows."}
  - {name: instance, description: The sidecar that answers.}
  - {name: app, description: Between a sidecar and its app.}

paths:
  /v1/jobs:
    get:
      operationId: listJobs
      x-role: read
      tags: [jobs]
      summary: The namespace's jobs, by name
      parameters:
        - $ref: "#/components/parameters/statusLimit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: A page of jobs.
          content: {application/json: {schema: {$ref: "#/components/schemas/JobList"}}}
        default: &error {$ref: "#/components/responses/Error"}
  /v1/jobs/{job}:
    parameters: &job [$ref: "#/components/parameters/job"]
    get:
      operationId: getJob
      x-role: read
      tags: [jobs]
      summary: A job's settings, instances and shards
      parameters:
        - $ref: "#/components/parameters/statusLimit"
        - $ref: "#/components/parameters/cursor"
        - {name: busy, in: query, schema: {type: boolean}, description: "Only shards that have a run open, or owe one."}
      responses:
        "200":
          description: The job, with a page of its shards.
          content: {application/json: {schema: {$ref: "#/components/schemas/JobStatus"}}}
        default: *error
    patch:
      operationId: editJob
      x-role: operate
      tags: [actions]
      summary: Change settings
      description: |
        The receipt's `scheduledAt` is the fire from which the change holds.
        URLs, paths, headers and commands are refused. They come from each sidecar's own settings only. So is a cron that never fires.
      parameters:
        - {name: dryRun, in: query, schema: {type: boolean}, description: "Only check the settings, and give the next five fires under them."}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              minProperties: 1
              additionalProperties: true
              description: Settings by their jobs-file keys. `null` or `""` restores the default. `reason` is the order's, and no setting.
            example: {cron: "0 3 * * *", shards: 8, shard_parameters: [eu, us], timeout: null}
      responses: &receipt
        "200": {$ref: "#/components/responses/Receipt"}
        default: *error
    delete:
      operationId: removeJob
      x-role: operate
      tags: [actions]
      summary: Remove a job and its history from the registry
      parameters:
        - {name: force, in: query, schema: {type: boolean}, description: Remove it although a live instance declares it.}
        - $ref: "#/components/parameters/reason"
      responses: *receipt
  /v1/jobs/{job}/runs:
    parameters: *job
    get:
      operationId: listRuns
      x-role: read
      tags: [jobs]
      summary: Ended runs, newest fire first
      description: Those of a task job are in the order in which they ended, the last first.
      parameters:
        - $ref: "#/components/parameters/historyLimit"
        - $ref: "#/components/parameters/cursor"
        - {name: outcome, in: query, schema: {$ref: "#/components/schemas/Outcome"}}
        - $ref: "#/components/parameters/shards"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - {name: key, in: query, schema: {type: string}, description: "Only the runs of tasks with this key, whatever their parent."}
        - {name: hooks, in: query, schema: {type: boolean}, description: Also list hooks that succeeded.}
      responses:
        "200":
          description: A page of runs.
          content: {application/json: {schema: {$ref: "#/components/schemas/RunList"}}}
        default: *error
  /v1/jobs/{job}/audit:
    parameters: *job
    get:
      operationId: auditJob
      x-role: read
      tags: [jobs]
      summary: Account for every expected run, oldest fire first
      parameters:
        - $ref: "#/components/parameters/historyLimit"
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/shards"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
      responses:
        "200":
          description: A page of fires.
          content: {application/json: {schema: {$ref: "#/components/schemas/Audit"}}}
        default: *error
  /v1/jobs/{job}/fire:
    parameters: *job
    get:
      operationId: getFire
      x-role: read
      tags: [jobs]
      summary: A fire's own definition and input, its hooks, and whether THEN fired
      parameters:
        - {name: scheduledAt, in: query, required: true, schema: {$ref: "#/components/schemas/GivenTime"}}
        - {name: shards, in: query, schema: {$ref: "#/components/schemas/Shards"}, description: "Whose definition to give, where a rerun has given some shards another."}
      responses:
        "200":
          description: The fire.
          content: {application/json: {schema: {$ref: "#/components/schemas/Fire"}}}
        default: *error
  /v1/jobs/{job}/progress:
    parameters: *job
    get:
      operationId: getProgress
      x-role: read
      tags: [jobs]
      summary: How far a trigger, backfill or rerun has got
      description: Pass the `progress` of its receipt.
      parameters:
        - {name: first, in: query, required: true, schema: {type: integer, format: int64, minimum: 1}}
        - {name: last, in: query, required: true, schema: {type: integer, format: int64, minimum: 1}}
      responses:
        "200":
          description: The outcomes so far.
          content: {application/json: {schema: {$ref: "#/components/schemas/Progress"}}}
        default: *error
  /v1/jobs/{job}/events:
    parameters: *job
    get:
      operationId: listEvents
      x-role: read
      tags: [jobs]
      summary: Who ordered, edited or deployed what, newest first
      parameters:
        - $ref: "#/components/parameters/historyLimit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: A page of events.
          content: {application/json: {schema: {$ref: "#/components/schemas/EventList"}}}
        default: *error
  /v1/jobs/{job}/dump:
    parameters: *job
    get:
      operationId: dumpJob
      x-role: read
      tags: [jobs]
      summary: The job's nodes as text
      responses:
        "200": &text
          description: Plain text.
          content: {text/plain: {schema: {type: string}}}
        default: *error

  /v1/jobs/{job}/trigger:
    parameters: *job
    post:
      operationId: trigger
      x-role: operate
      tags: [actions]
      summary: Fire now
      description: Takes `shards`, `input` and `id`.
      requestBody: &action {$ref: "#/components/requestBodies/Action"}
      responses: *receipt
  /v1/jobs/{job}/pause:
    parameters: *job
    post: {operationId: pause, x-role: operate, tags: [actions], summary: Pause the job or some shards, description: Takes `shards`., requestBody: *action, responses: *receipt}
  /v1/jobs/{job}/resume:
    parameters: *job
    post: {operationId: resume, x-role: operate, tags: [actions], summary: End a pause, description: Takes `shards`., requestBody: *action, responses: *receipt}
  /v1/jobs/{job}/backfill:
    parameters: *job
    post:
      operationId: backfill
      x-role: operate
      tags: [actions]
      summary: Run the schedule's fires in a past period
      description: Leaves out runs that succeeded. Needs `from`. Takes `to`, `shards`, `definition`, `again`, `children`, `dryRun` and `id`.
      requestBody: *action
      responses: *receipt
  /v1/jobs/{job}/rerun:
    parameters: *job
    post:
      operationId: rerun
      x-role: operate
      tags: [actions]
      summary: Send ended runs again
      description: |
        Sends the runs of `scheduledAt`, of `from` to `to`, or else of the newest fire, that ended without success.
        With both `scheduledAt` and `shards`, it sends those runs whatever their outcome, unless it is not the one in `seen`.
        In a task job, it sends the tasks that failed from `from` to `to`. Takes `definition`, `children`, `dryRun` and `id`.
      requestBody: *action
      responses: *receipt
  /v1/jobs/{job}/cancel:
    parameters: *job
    post:
      operationId: cancel
      x-role: operate
      tags: [actions]
      summary: Cancel runs that are open or owed
      description: Takes `shards`, `scheduledAt` and `seenAt`.
      requestBody: *action
      responses: *receipt
  /v1/jobs/{job}/resolve:
    parameters: *job
    post:
      operationId: resolve
      x-role: operate
      tags: [actions]
      summary: Release held shards, or close gaps
      description: Takes `shards`, `scheduledAt` or `from` and `to`, `outcome`, `seen` and `seenAt`.
      requestBody: *action
      responses: *receipt
  /v1/jobs/{job}/instances/{name}/disable:
    parameters: &instance [$ref: "#/components/parameters/job", $ref: "#/components/parameters/instance", $ref: "#/components/parameters/reason"]
    post: {operationId: disable, x-role: operate, tags: [actions], summary: Give an instance no shards of this job, responses: *receipt}
  /v1/jobs/{job}/instances/{name}/enable:
    parameters: *instance
    post: {operationId: enable, x-role: operate, tags: [actions], summary: Let a disabled instance take shards again, responses: *receipt}
  /v1/jobs/{job}/instances/{name}/shutdown:
    parameters: *instance
    post: {operationId: shutdown, x-role: operate, tags: [actions], summary: Stop this job on an instance until it restarts, responses: *receipt}

  /v1/jobs/{job}/tasks:
    parameters: *job
    post:
      operationId: addTasks
      x-role: submit
      tags: [tasks]
      summary: Add a task, or up to 1,000
      description: |
        A key that exists, ended or not, is answered with its task, unchanged. So after a 503, repeat the request with the same keys.
        One bad entry of a batch stores none. A `traceparent` header is linked to the task's calls.
      parameters: &taskReason [$ref: "#/components/parameters/taskReason"]
      requestBody:
        content:
          application/json:
            schema:
              anyOf:
                - &taskRequest {$ref: "#/components/schemas/TaskRequest"}
                - {type: object, additionalProperties: false, required: [tasks], properties: {tasks: {type: array, maxItems: 1000, items: *taskRequest}}}
            example: {key: order-7, after: 30m, input: {order: 7}}
      responses:
        "201":
          description: A new task is stored. A batch is answered in its own order.
          content: &added
            application/json:
              schema:
                oneOf:
                  - &task {$ref: "#/components/schemas/Task"}
                  - {type: object, required: [tasks], properties: {tasks: {type: array, items: *task}}}
        "200": {description: Every key existed., content: *added}
        "429": &full {$ref: "#/components/responses/Error", description: The job has `MAX_TASKS` tasks that have not ended.}
        default: *error
    get:
      operationId: listTasks
      x-role: read
      tags: [tasks]
      summary: The job's tasks, with the ended ones that are still kept
      description: |
        Tasks are listed by key. With a `state` that has not ended, they come by priority and then by when they are due, and a task that
        moves meanwhile may be listed twice. In a job with more tasks than a page looks at, those with an outcome come by when they ended.
        A page looks at 200 tasks for each that `limit` asks for, and at most 20,000.
      parameters:
        - $ref: "#/components/parameters/historyLimit"
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/taskState"
        - {name: prefix, in: query, schema: {type: string}, description: Only keys that start with this.}
        - {name: parent, in: query, schema: {type: string, format: uuid}, description: Only the children of this run.}
      responses:
        "200":
          description: A page of tasks. It may be empty and still have a `next`.
          content: {application/json: {schema: {$ref: "#/components/schemas/TaskList"}}}
        default: *error
  /v1/jobs/{job}/tasks/{key}:
    parameters: [$ref: "#/components/parameters/job", $ref: "#/components/parameters/key", $ref: "#/components/parameters/queryKey"]
    get:
      operationId: getTask
      x-role: read
      tags: [tasks]
      summary: A task's state and result
      parameters:
        - $ref: "#/components/parameters/parent"
        - {name: wait, in: query, schema: {type: string}, description: "Answer when the task has ended, or after this long: `5s`, and at most `1h`."}
      responses: &oneTask
        "200": &theTask {description: The task., content: {application/json: {schema: *task}}}
        default: *error
    put:
      operationId: putTask
      x-role: submit
      tags: [tasks]
      summary: Create or replace a task
      description: A run whose call has begun goes on, and the new one follows it. One that has not begun is cancelled.
      parameters: *taskReason
      requestBody: {content: {application/json: {schema: *taskRequest}}}
      responses:
        "201": {<<: *theTask, description: The key is new.}
        "200": {<<: *theTask, description: "The task is replaced, or this `id` or this schedule was there already."}
        "429": *full
        default: *error
    delete:
      operationId: cancelTask
      x-role: submit
      tags: [tasks]
      summary: Cancel a task and its descendants
      description: '`"begun": false` promises that no call was or will be sent.'
      parameters: [$ref: "#/components/parameters/parent", $ref: "#/components/parameters/taskReason"]
      responses: *oneTask
  /v1/jobs/{job}/tasks/{key}/rerun:
    parameters: &taskRef
      - $ref: "#/components/parameters/job"
      - $ref: "#/components/parameters/key"
      - $ref: "#/components/parameters/queryKey"
      - $ref: "#/components/parameters/parent"
    post:
      operationId: rerunTask
      x-role: operate
      tags: [tasks]
      summary: Send an ended task again, with the same `runId`
      description: Takes `children`, `seen` and `id`.
      requestBody: *action
      responses: *oneTask
  /v1/jobs/{job}/tasks/{key}/resolve:
    parameters: *taskRef
    post:
      operationId: resolveTask
      x-role: operate
      tags: [tasks]
      summary: Release a held task, or close a failed one
      description: Takes `outcome` and `seen`.
      requestBody: *action
      responses: *oneTask
  /v1/jobs/{job}/tasks/{key}/signal:
    parameters: *taskRef
    post:
      operationId: signalTask
      x-role: submit
      tags: [tasks]
      summary: Give a task a signal, which is kept until it waits for one
      parameters: *taskReason
      requestBody: &signal {content: {application/json: {schema: {$ref: "#/components/schemas/SignalRequest"}}}}
      responses: &signalled
        "200": {$ref: "#/components/responses/Receipt"}
        "409": {$ref: "#/components/responses/Error", description: No run is there to take it.}
        "429": {$ref: "#/components/responses/Error", description: The run holds 100 signals that it has not taken.}
        default: *error
  /v1/jobs/{job}/signal:
    parameters: *job
    post: {operationId: signalShards, x-role: submit, tags: [tasks], summary: "Give a signal to the open runs of `shards`, or of all", requestBody: *signal, responses: *signalled}
  /v1/jobs/{job}/children:
    parameters: *job
    get:
      operationId: listChildren
      x-role: read
      tags: [tasks]
      summary: The children of one of this job's runs, in whichever jobs they are
      parameters:
        - {name: runId, in: query, required: true, schema: {type: string, format: uuid}}
        - $ref: "#/components/parameters/historyLimit"
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/taskState"
      responses:
        "200":
          description: A page of children. It may be empty and still have a `next`.
          content: {application/json: {schema: {$ref: "#/components/schemas/ChildList"}}}
        default: *error

  /v1/caller:
    get:
      operationId: getCaller
      x-role: read
      tags: [jobs]
      summary: The name and the role of this request's token
      responses:
        "200":
          description: Without tokens, everybody is the operator `anonymous`.
          content:
            application/json:
              schema: {type: object, required: [name, role], properties: {name: {type: string}, role: {type: string, enum: [read, submit, operate]}}}
        default: *error
  /v1/drain:
    post:
      operationId: drain
      x-role: operate
      tags: [instance]
      summary: Hand this instance's shards over, and answer when done
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                instance: {type: string, description: An instance of any other name refuses with 409.}
                reason: &reason {type: string, description: "Why, in at most 1,000 bytes."}
      responses: *receipt
  /drained:
    get: {operationId: awaitDrained, tags: [instance], security: [], summary: "Wait for a drain to finish, without starting one; 409 if none begins within 5 s", responses: *receipt}
  /healthz:
    get:
      operationId: getHealth
      tags: [instance]
      security: []
      summary: Whether the process answers, whatever the registry and the app do
      responses:
        "200":
          description: It does.
          content: {application/json: {schema: {type: object, required: [ok], properties: {ok: {type: boolean}}}}}
        default: *error
  /readyz:
    get:
      operationId: getReadiness
      tags: [instance]
      security: []
      summary: Whether this instance can take shards
      responses:
        "200":
          description: It can.
          content: {application/json: {schema: {$ref: "#/components/schemas/Readiness"}}}
        "503":
          description: It cannot, for the reasons given.
          content: {application/json: {schema: {$ref: "#/components/schemas/Readiness"}}}
        default: *error
  /metrics:
    get: {operationId: getMetrics, tags: [instance], security: [], summary: Prometheus metrics, responses: {"200": *text, default: *error}}
  /openapi.json:
    get:
      operationId: getOpenAPI
      x-role: read
      tags: [instance]
      summary: This document
      responses:
        "200":
          description: The document.
          content: {application/json: {schema: {type: object}}}
        default: *error

  /v1/calls/{job}/{token}/heartbeat:
    parameters: &call [$ref: "#/components/parameters/job", $ref: "#/components/parameters/callToken"]
    post:
      operationId: heartbeat
      tags: [app]
      security: []
      summary: A run that was answered 202 is still running
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {checkpoint: &checkpoint {$ref: "#/components/schemas/Checkpoint"}}}
      responses: &reported
        "200":
          description: Stored.
          content:
            application/json:
              schema:
                type: object
                required: [stop]
                properties:
                  stop: {type: boolean, description: "Stop working, and call `fail` with the last checkpoint."}
        "409": {$ref: "#/components/responses/Error", description: The call was superseded.}
        "503": {$ref: "#/components/responses/Error", description: Not stored. Try again.}
        default: *error
  /v1/calls/{job}/{token}/complete:
    parameters: *call
    post:
      operationId: complete
      tags: [app]
      security: []
      summary: The run succeeded, or one step did
      requestBody:
        content:
          application/json:
            schema:
              anyOf:
                - {type: object, properties: {result: {description: "Any JSON. History keeps 1 KiB of it, and a task 16 KiB."}}}
                - $ref: "#/components/schemas/Step"
      responses: *reported
  /v1/calls/{job}/{token}/fail:
    parameters: *call
    post:
      operationId: fail
      tags: [app]
      security: []
      summary: The run failed, or stopped as it was told to
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                error: {type: string}
                retry: {type: boolean, default: true, description: Whether another attempt is worth making.}
                checkpoint: *checkpoint
      responses: *reported
  /v1/calls/{job}/{token}/children:
    parameters: *call
    get:
      operationId: getResults
      tags: [app]
      security: []
      summary: More of the results that a step was given
      description: A call's `children.next` is this URL.
      parameters: [{name: from, in: query, schema: {type: integer, minimum: 0}}]
      responses:
        "200":
          description: A page of results.
          content:
            application/json:
              schema:
                type: object
                required: [results]
                properties: &resultPage
                  results: {type: array, items: {$ref: "#/components/schemas/ChildResult"}}
                  next: {type: string, description: "Secret. The URL of more results, which needs no token. Absent at the end."}
        default: *error

webhooks:
  call:
    post:
      operationId: call
      tags: [app]
      security: []
      summary: The sidecar delivers a run, or a hook, to its app
      description: Sent to the job's `PATH` (`/shard` by default), `BEFORE_PATH` or `AFTER_PATH`.
      parameters:
        - {name: Shardcar-Run-Id, in: header, required: true, schema: {type: string, format: uuid}}
        - {name: Shardcar-Fence, in: header, required: true, schema: {type: integer, format: int64}}
        - name: shardingContext
          in: header
          schema: {type: string, maxLength: 8000}
          description: The body's first six fields as ASCII-only JSON, as ElasticJob sends them. Left out where too long.
        - {name: traceparent, in: header, schema: {type: string}, description: W3C trace context.}
        - {name: webhook-id, in: header, schema: {type: string}, description: "With `SIGNING_SECRET`. The same on a retry, different for each step."}
        - {name: webhook-timestamp, in: header, schema: {type: integer, format: int64}, description: With `SIGNING_SECRET`.}
        - {name: webhook-signature, in: header, schema: {type: string}, description: "With `SIGNING_SECRET`, as Standard Webhooks defines it."}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Call"}}}
      responses:
        2XX:
          description: The run succeeded, and the start of the body is its result. Or, with `continue`, one step did.
          content:
            application/json:
              schema:
                description: Any JSON. In an object, these fields have a meaning.
                properties: &step
                  continue: {type: boolean, description: "Store the checkpoint, and call again with the next `step`."}
                  checkpoint: *checkpoint
                  after: {type: string, description: "A wait before that call, such as `10s`. With `await`, the longest wait."}
                  spawn: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/Spawn"}}
                  await: &await {type: string, enum: [children, signal], description: What the next step waits for.}
            "*/*": {}
        "202": {description: "With `HEARTBEAT_TIMEOUT` set: still running, and the app will report to `callbackUrl`."}
        "408": &retried {description: "Retried, honouring `Retry-After`."}
        "425": *retried
        "429": *retried
        5XX: *retried
        default: {description: The run has failed. Redirects are not followed.}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "`SHARDCAR_TOKEN`, where that is set."}
  parameters:
    job: {name: job, in: path, required: true, schema: {type: string}}
    instance: {name: name, in: path, required: true, schema: {type: string}, description: "An instance's name, or its `id`."}
    callToken: {name: token, in: path, required: true, schema: {type: string}, description: "One call's secret. Its `callbackUrl` ends with it."}
    key: {name: key, in: path, required: true, schema: {type: string}, description: "Any text up to 200 bytes, percent-encoded."}
    reason: {name: reason, in: query, schema: {type: string}, description: "Why. Every order takes it, in its query or in its body."}
    queryKey: {name: key, in: query, schema: {type: string}, description: "The key, where the path has `-` in its place. Some clients cannot send `.` or `..` in a path."}
    parent: {name: parent, in: query, schema: {type: string, format: uuid}, description: "For a child, its parent's `runId`."}
    taskReason: {name: reason, in: query, schema: {type: string}, description: "Why. A request for one task makes an event only if it has this, even empty."}
    taskState:
      name: state
      in: query
      description: "`open` is any state that has not ended. `unsuccessful` is held, failed, unknown or cancelled."
      schema: {anyOf: [$ref: "#/components/schemas/TaskState", {type: string, enum: [open, unsuccessful]}]}
    statusLimit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
    historyLimit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
    cursor: {name: cursor, in: query, schema: {type: string}, description: The `next` of the page before.}
    shards: {name: shards, in: query, schema: &set {$ref: "#/components/schemas/Shards"}}
    from: {name: from, in: query, schema: &given {$ref: "#/components/schemas/GivenTime"}, description: The earliest fire to include.}
    to: {name: to, in: query, schema: *given, description: The latest fire to include. A date takes that whole day.}
  requestBodies:
    Action:
      description: Without a body, the action is for the whole job.
      content: {application/json: {schema: {$ref: "#/components/schemas/Action"}}}
  responses:
    Receipt:
      description: What was done.
      content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}
    Error:
      description: Why the request failed.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}

  schemas:
    Error:
      type: object
      required: [code, error]
      properties:
        code: {type: string, enum: [invalid, unauthorized, forbidden, not_found, conflict, too_large, full, internal, unavailable]}
        error: {type: string, description: A message for a person.}
        stop: {type: boolean, description: "On a callback: the app should stop working on this run."}
        effect:
          type: string
          enum: [not_done, unknown]
          description: "On an order: whether it may have been done. An answer without it, such as a proxy's, means `unknown`."
        advice: {type: string, description: "With `unknown`: how to repeat the order safely, for a person."}
        repeatWith:
          type: object
          description: "With `unknown`: fields to add to the order's body when it is repeated."
          properties: {id: {type: string}, seenAt: &time {type: string, format: date-time}}
    GivenTime:
      type: string
      description: |
        RFC 3339, a date with or without a time of day in any spelling that has one reading, `today`, `yesterday`, `now`,
        or a duration ago such as `24h`. Without an offset it is in the job's time zone.
    Shards: {type: string, pattern: "^[0-9, -]*$", description: "Shards and ranges of shards, such as `0-3,7`."}
    Checkpoint: {type: [object, array, string, number, boolean, "null"], description: "Any JSON, of at most 16 KiB."}
    Outcome: {type: string, enum: [succeeded, failed, skipped, cancelled, unknown]}
    Source: {type: string, enum: [cron, misfire, failover, manual, backfill, rerun, upstream, task]}
    Hook: {type: string, enum: [before, after]}
    ShardState: {type: string, enum: [idle, due, running, waiting, held, paused]}
    Readiness:
      type: object
      required: [ready]
      properties:
        ready: &boolean {type: boolean}
        reasons: &sentences {type: array, items: &string {type: string}}

    Action:
      type: object
      additionalProperties: false
      properties:
        shards:
          description: Limits the action to these shards.
          oneOf: [*set, {type: array, minItems: 1, items: &integer {type: integer}}, *integer]
        scheduledAt: *given
        from: *given
        to: *given
        outcome:
          type: string
          enum: [succeeded, failed, skipped, cancelled, unknown, retry]
          description: The verdict on a held run. Without one it stays failed or unknown.
        definition: {type: string, enum: [current], description: "Use today's shard count and parameters, not those that each fire had."}
        again: {type: boolean, description: A backfill sends the runs that succeeded too.}
        input: {description: "Any JSON up to 64 KiB, which every call of a trigger's fire carries, reruns included."}
        children: {type: string, enum: [again], description: "A rerun runs all of a parent's children again, since their outcomes are gone."}
        dryRun: {type: boolean, description: "A backfill or rerun only says what it would send, or is refused as it would be."}
        reason: *reason
        id: {type: string, description: A request that repeats an id asks for nothing more.}
        seen:
          type: string
          enum: [succeeded, failed, skipped, cancelled, unknown, pruned, held]
          description: The order is refused with 409 unless the runs of `scheduledAt` and `shards` are still in this state.
        seenAt:
          <<: *time
          description: "A job status's `seenAt`. The order is refused with 409 if it would take a run that has come, or been held, since then."
    Receipt:
      type: object
      required: [message, runs]
      properties:
        message: *string
        runs: {type: integer, description: "Runs asked for, cancelled or resolved."}
        stopping: {type: integer, description: "Those of a cancel's `runs` whose call is still open, so that the app may still be working."}
        incomplete: {type: boolean, description: "A rerun or backfill of shards left out a run that ended without success, because that run is held or an earlier order is sending it again."}
        scheduledAt: {<<: *time, description: "The first fire that was asked for, or from which an edit holds."}
        progress:
          type: object
          required: [first, last]
          properties: {first: &int64 {type: integer, format: int64}, last: *int64}
        dryRun: {$ref: "#/components/schemas/Preview"}
    Preview:
      type: object
      description: What a backfill or rerun would send. The receipt's own `runs` is 0.
      required: [fires, runs, succeeded, succeededUnderAnotherCount, leftOut, definitions]
      properties:
        fires: {type: integer, description: 0 in a task job.}
        runs: *integer
        succeeded: {type: integer, description: "Those of `runs` that had succeeded, or were resolved."}
        succeededUnderAnotherCount: {type: integer, description: "Runs of the same fires that succeeded under another shard count, and so other `runId`s."}
        leftOut: {type: integer, description: "Runs that a backfill spares since they succeeded, or failed tasks that cannot be rerun."}
        definitions: {type: array, items: {$ref: "#/components/schemas/PreviewDefinition"}}
        nextFires: {type: array, items: *time, description: "Of an edit, whose counts are 0."}
        timeZone: {type: string, description: "The zone that the job would have after an edit."}
    PreviewDefinition:
      type: object
      description: The fires that would have one shard count and one set of parameters.
      required: [shardingTotalCount, parametersDigest, current, fires, runs, from, to]
      properties:
        shardingTotalCount: *integer
        parametersDigest: {type: string, description: "`-` for none."}
        current: {type: boolean, description: The job has this count and these parameters now.}
        fires: *integer
        runs: *integer
        from: *time
        to: *time
    EventList:
      type: object
      required: [events, next]
      properties:
        events: {type: array, items: {$ref: "#/components/schemas/Event"}}
        next: *string
        warning: *string
    Event:
      type: object
      description: An order with the fields that it was given, an edit, or a deploy that was adopted.
      required: [at, by, action, reason, via]
      properties:
        at: *time
        by: {type: string, description: "The token's name, or `SHARDCAR_TOKEN`, `anonymous` or `deploy`."}
        action: {type: string, enum: [trigger, backfill, rerun, pause, resume, cancel, resolve, signal, disable, enable, shutdown, edit, deploy]}
        reason: *string
        via: {type: string, description: "The instance that took the order, or was deployed."}
        id: *string
        shards: *string
        scheduledAt: *time
        from: *time
        to: *time
        outcome: *string
        definition: *string
        again: *boolean
        children: *string
        instance: {type: string, description: "The one that was disabled, enabled or shut down."}
        key: *string
        parent: *string
        signal: {type: string, description: Its name.}
        runs: {type: integer, description: "How many a trigger, backfill or rerun of shards asked for."}
        changes:
          type: object
          description: Each setting that an edit or a deploy changed. A value is cut at 1 KiB.
          additionalProperties: {type: object, required: [from, to], properties: {from: *string, to: *string}}
        replaced: {type: array, items: *string, description: The edited settings that a deploy replaced.}
    Progress:
      type: object
      required: [done, outcomes]
      properties:
        done: *boolean
        outcomes: &counts {type: object, additionalProperties: *integer}
        waiting: *sentences

    JobList:
      type: object
      required: [namespace, instance, total, jobs, next]
      properties:
        namespace: *string
        instance: {type: string, description: The sidecar that answers.}
        total: *integer
        jobs: {type: array, items: {$ref: "#/components/schemas/JobSummary"}}
        inbox:
          type: array
          description: The calls of the SQL functions that cannot be applied, by job, each with one example. The job need not exist.
          items:
            type: object
            required: [job, count, function, key, problem]
            properties: {job: *string, count: *integer, function: *string, key: *string, problem: *string}
        next: &next {type: string, description: The next page's cursor. Empty on the last page.}
    JobSummary:
      type: object
      required: [name, cron, timeZone, shardingTotalCount, leader, instanceCount, paused, health, causes]
      properties: &summary
        name: *string
        description: *string
        cron: {type: string, description: Empty if the job runs only when triggered.}
        timeZone: *string
        shardingTotalCount: *integer
        nextFire: *time
        leader: *string
        instanceCount: *integer
        paused: *boolean
        health: {type: string, enum: [damaged, held, unserved, stalled, failing, paused, gaps, ok], description: "The first of these that is true."}
        causes: {type: array, items: {$ref: "#/components/schemas/Cause"}, description: "Why work waits or fails, the worst first."}
        waiting: *sentences
        gaps:
          type: object
          description: The runs that failed or are unknown, and were neither rerun with success nor resolved, with the bounds of their fires.
          required: [runs, first, last]
          properties: {runs: *integer, first: *time, last: *time}
        tasks: {$ref: "#/components/schemas/TaskCounts"}
    Cause:
      type: object
      required: [code, message]
      properties:
        code: {type: string, description: "Stable, for programs."}
        message: *string
        summary: {type: string, description: "The message without the app's error, and without the commands that it advises."}
        example:
          type: object
          description: One of the runs that are held or keep failing. A hook's `shardingItem` is -1.
          required: [scheduledAt, shardingItem]
          properties: {scheduledAt: *time, shardingItem: *integer, error: *string}
    JobStatus:
      type: object
      required: [name, cron, timeZone, shardingTotalCount, leader, instanceCount, paused, health, causes, settings, instances, states, shards, next, seenAt]
      properties:
        <<: *summary
        settings: {type: object, additionalProperties: *string, description: Those that can be edited.}
        pausedShards: *set
        instances: {type: array, items: {$ref: "#/components/schemas/Instance"}}
        states: {<<: *counts, description: "Shards by state, over all pages."}
        shards: {type: array, items: {$ref: "#/components/schemas/Shard"}}
        hook: &open {$ref: "#/components/schemas/OpenRun"}
        triggers: {type: array, items: {$ref: "#/components/schemas/PendingTrigger"}}
        next: *next
        seenAt: {<<: *time, description: "When this was read. Pass it with a cancel or resolve."}
    Instance:
      type: object
      required: [name, id, state, leader, shards]
      properties:
        name: *string
        id: {type: string, description: Tells apart two instances of one name.}
        label: {type: string, description: Its SHARDCAR_LABEL.}
        release: {type: string, description: Its version of shardcar.}
        state: {type: string, description: "Such as ready, draining, app down, clock skewed, disabled, set aside, on trial, replaced, standing by or absent."}
        reason: {type: string, description: Why it has fewer shards than it might.}
        declaration: {$ref: "#/components/schemas/Declaration"}
        leader: *boolean
        shards: *set
    Declaration:
      type: object
      description: The job as one instance's settings give it.
      required: [shardingTotalCount, cron, digest, inForce]
      properties:
        shardingTotalCount: *integer
        cron: *string
        digest: {type: string, description: Tells apart declarations that differ in other settings.}
        inForce: {type: boolean, description: It is the one that was last adopted.}
    Shard:
      type: object
      required: [shardingItem, owner, state]
      properties:
        shardingItem: *integer
        shardingParameter: *string
        owner: {type: string, description: Empty if it has none.}
        state: &state {$ref: "#/components/schemas/ShardState"}
        waiting: {type: string, description: What it waits for.}
        lastFire: {type: string, format: date-time, description: "The newest that it started. While that run is open, lastOutcome is an earlier one's."}
        lastOutcome: &outcome {$ref: "#/components/schemas/Outcome"}
        run: *open
        cancelling: &cancelling {type: boolean, description: "A cancel has yet to reach the open call, or some descendant."}
    OpenRun:
      type: object
      required: [runId, scheduledAt, source, state, instance, startedAt, attempt, step, fence]
      properties:
        runId: &uuid {type: string, format: uuid}
        scheduledAt: *time
        hook: &hook {$ref: "#/components/schemas/Hook"}
        source: &source {$ref: "#/components/schemas/Source"}
        state: *state
        instance: *string
        startedAt: *time
        notBefore: *time
        attempt: *integer
        step: *integer
        fence: *int64
        checkpoint: *checkpoint
        setbacks: &setbacks {type: array, items: {$ref: "#/components/schemas/Setback"}}
        <<: &workflow
          await: *await
          awaitSince: *time
          awaitUntil: *time
          spawned: {type: integer, description: Its children so far.}
          signals: {<<: *sentences, description: The names of the signals that it has yet to take.}
    PendingTrigger:
      type: object
      required: [seq, source, from, to]
      properties: {seq: *int64, source: *source, from: *time, to: *time, shards: *set}

    RunList:
      type: object
      required: [runs, next]
      properties:
        runs: &runs {type: array, items: {$ref: "#/components/schemas/Run"}}
        next: *next
        warning: &warning {type: string, description: Why older runs may be missing.}
    Run:
      type: object
      required: [runId, scheduledAt, shardingItem, shardingTotalCount, outcome, endedAt, attempt, step]
      properties:
        runId: *uuid
        scheduledAt: *time
        shardingItem: &item {type: integer, minimum: -1, description: -1 for a hook.}
        shardingTotalCount: *integer
        hook: *hook
        key: {type: string, description: Of a task.}
        parent: {<<: *uuid, description: The runId of a child's parent.}
        until: {<<: *time, description: The last of a cron task's fires that were skipped together.}
        outcome: *outcome
        reason: {type: string, description: "The error, or why the run was skipped or cancelled."}
        source: *source
        resolved: {type: boolean, description: An operator gave the outcome.}
        instance: *string
        startedAt: *time
        endedAt: *time
        attempt: *integer
        step: *integer
        fence: *int64
        status: &status {type: integer, description: "The HTTP status, or a script's exit status."}
        result: *string
        checkpoint: *checkpoint
        setbacks: *setbacks
        traceId: {type: string, description: The trace id of its last call.}
        children: {type: integer, description: How many it spawned.}
        unreadSignals: {type: array, items: *string, description: The names of the signals that it never took.}
        earlier: {<<: *runs, description: "Outcomes that this one replaced, oldest first."}
    Setback:
      type: object
      description: A call that failed or went unanswered.
      required: [at, instance, step, attempt, error]
      properties: {at: *time, instance: *string, step: *integer, attempt: *integer, status: *status, error: *string}
    Audit:
      type: object
      required: [fires, totals, next]
      properties:
        fires: {type: array, items: {$ref: "#/components/schemas/AuditFire"}}
        totals: {<<: *counts, description: "This page's runs by state, with the hooks that are listed."}
        lost: {type: integer, description: "Failed and unknown runs that have been pruned, and may lie in the period. The first page has it."}
        next: *next
        warning: *warning
        partial: {type: boolean, description: "Some history could not be read, so a run that is listed as `pruned` may well be on record."}
        tasks: {$ref: "#/components/schemas/TaskAudit"}
    TaskAudit:
      type: object
      description: In place of `fires`, for a task job. The first page then has the `totals` of the whole period.
      required: [gaps]
      properties:
        gaps: {<<: *runs, description: "Runs that failed or are unknown, and were neither rerun with success nor resolved. Oldest first."}
        elsewhere: {type: integer, description: Counts the gaps outside the period. The first page has it.}
    AuditFire:
      type: object
      required: [scheduledAt, shardingTotalCount, shards]
      properties:
        scheduledAt: *time
        shardingTotalCount: *integer
        shards: {type: object, additionalProperties: *set, description: "Shards by state: an outcome, `open`, `pruned`, `resolved` or `skipped on purpose`."}
        hooks: {type: object, additionalProperties: *string, description: The state of each hook that is still to be done.}
        reasons: {type: object, additionalProperties: *string, description: "One example for each state, and one for each of those hooks."}
        paused: {<<: *set, description: "Those of the `open` shards for which the fire came during a pause. They will be recorded as skipped."}
        timing:
          type: object
          description: How long the runs took, of all those that were sent and have ended.
          required: [runs, medianMs, slowestMs, slowestShard]
          properties: {runs: *integer, medianMs: *int64, slowestMs: *int64, slowestShard: *integer}

    Fire:
      type: object
      required: [scheduledAt]
      properties:
        scheduledAt: *time
        definition: {$ref: "#/components/schemas/FireDefinition"}
        input: {description: "What a trigger gave the fire, while that is kept."}
        hooks:
          type: array
          items:
            type: object
            required: [hook, state]
            properties:
              hook: {$ref: "#/components/schemas/Hook"}
              state: {type: string, description: "An outcome, `running`, `waiting` or `held`. Empty if it has no run on record."}
              reason: *string
        then:
          type: array
          description: The jobs that THEN names today.
          items:
            type: object
            required: [job, state]
            properties:
              job: *string
              state:
                type: string
                enum: [waiting, withheld, owed, fired, unknown]
                description: "In turn: the fire has not ended; some of it did not succeed; that job has yet to take it; it has; it has no record of the fire."
        warning: *string
    FireDefinition:
      type: object
      description: Absent if nothing on record gives it.
      required: [shardingTotalCount, current]
      properties:
        shardingTotalCount: *integer
        cron: {type: string, description: The schedule that was in force.}
        timeZone: *string
        parameter: *string
        shardParameters: {type: object, additionalProperties: *string}
        parametersGone: {type: boolean, description: The fire's parameters are no longer kept.}
        current: {type: boolean, description: The job has this shard count and these parameters now.}
    TaskState: {type: string, enum: [scheduled, running, waiting, held, succeeded, failed, skipped, cancelled, unknown]}
    TaskRequest:
      type: object
      additionalProperties: false
      description: At most one of `at`, `after` and `cron`. With none, the task is due now.
      properties:
        <<: &asked
          key: {type: string, minLength: 1, description: "Any text up to 200 bytes. A POST without one makes one."}
          input: &input {type: [object, array, string, number, boolean, "null"], description: "Any JSON, of at most 64 KiB."}
          priority: &priority {type: integer, minimum: 1, maximum: 5, description: "1 goes first. The default is 3, or for a child its parent's."}
          at: {<<: *time, description: It must have an offset.}
          after: {type: string, description: "A duration such as `30m` or `3d`."}
        cron: {type: string, description: It runs at each fire until it is deleted.}
        timeZone: {type: string, description: Of `cron`. The default is the job's.}
        id: {type: string, description: A PUT that repeats an id changes nothing.}
    Spawn: {type: object, additionalProperties: false, required: [job, key], properties: {<<: *asked, job: {type: string, description: A task job.}}}
    Step: {type: object, required: [continue], properties: *step}
    SignalRequest:
      type: object
      additionalProperties: false
      properties:
        name: {type: string, description: At most 128 bytes.}
        input: {<<: *input, description: "Any JSON, of at most 16 KiB."}
        id: {type: string, description: A signal that repeats an id adds nothing.}
        reason: *reason
        shards: {description: Not for a task., oneOf: [*set, {type: array, minItems: 1, items: *integer}, *integer]}
    TaskList: {type: object, required: [tasks, next], properties: {tasks: {type: array, items: *task}, next: *next}}
    ChildList:
      type: object
      required: [tasks, next]
      properties: {tasks: {type: array, items: *task}, next: *next, parent: {$ref: "#/components/schemas/ParentRun"}}
    ParentRun:
      type: object
      description: Where to find the run, and the ends that have reached it. Absent if none of its children is kept.
      required: [succeeded, failed, skipped]
      properties:
        scheduledAt: *time
        shardingItem: {type: integer, description: "Of a shard's run, or -1 for a hook."}
        key: {type: string, description: Of a task that is still kept.}
        parent: {<<: *uuid, description: The `runId` of that task's own parent.}
        succeeded: *integer
        failed: {type: integer, description: Also those that were cancelled or are unknown.}
        skipped: *integer
    Task:
      type: object
      description: A key with its present or last run.
      required: [job, key, state, input, priority, runId, scheduledAt, createdAt, attempt, step]
      properties:
        <<: *workflow
        job: *string
        key: *string
        state: {$ref: "#/components/schemas/TaskState"}
        input: *input
        priority: *priority
        cron: *string
        timeZone: *string
        parent: &parent {$ref: "#/components/schemas/Parent"}
        runId: *uuid
        scheduledAt: {<<: *time, description: "Of that run, which for an idle cron task is the next."}
        createdAt: *time
        created: {type: boolean, description: "In the answer to a POST or a PUT: the key is new."}
        begun: {type: boolean, description: "In the answer to a DELETE: a call was sent, or may have been."}
        instance: *string
        startedAt: *time
        notBefore: {<<: *time, description: Of the next attempt or step.}
        attempt: *integer
        step: *integer
        fence: *int64
        checkpoint: *checkpoint
        setbacks: *setbacks
        waiting: {type: string, description: What it waits for.}
        replacement: {$ref: "#/components/schemas/Replacement"}
        cancelling: *cancelling
        lastOutcome: *outcome
        endedAt: *time
        result: &result {<<: *input, description: "The reply's JSON, or else its text, up to 16 KiB."}
        resultCut: &resultCut {type: boolean, description: "The reply was longer, and `result` is a string with its two ends."}
        error: *string
        resolved: {type: boolean, description: An operator gave the outcome.}
        traceId: *string
        unreadSignals: {<<: *sentences, description: The names of the signals that the run never took.}
    Replacement:
      type: object
      description: What a PUT asked for while a run was under way. It follows that run.
      required: [input]
      properties: {input: *input, runId: *uuid, scheduledAt: *time, cron: *string}
    Parent:
      type: object
      required: [job, runId]
      properties: {job: *string, key: {type: string, description: Absent if the parent is a shard's run.}, runId: *uuid}
    ChildResult:
      type: object
      required: [job, key, outcome, result]
      properties: {job: *string, key: *string, outcome: *outcome, result: *result, resultCut: *resultCut, error: *string}
    TaskCounts:
      type: object
      description: Only a task job has it. That job's shards are the partitions that its keys are dealt to.
      required: [open, waiting, held, ended, limit, backlog, retention]
      properties:
        open: {type: integer, description: "Tasks that have not ended, apart from waiting parents."}
        waiting: {type: integer, description: Parents that wait for children or a signal.}
        held: *integer
        ended: {type: integer, description: Ended tasks that are still kept.}
        limit: {type: integer, description: "`MAX_TASKS`."}
        backlog: {type: integer, description: Tasks that are due or running.}
        oldestDue: {<<: *time, description: Of those that wait to start.}
        retention: {type: string, description: How long a success is kept at present.}

    Call:
      type: object
      required: [jobName, taskId, shardingTotalCount, jobParameter, shardingItem, shardingParameter, runId, source,
        scheduledAt, previousScheduledAt, attempt, step, fence, checkpoint, callbackUrl]
      properties:
        jobName: *string
        taskId: *string
        shardingTotalCount: *integer
        jobParameter: *string
        shardingItem: *item
        shardingParameter: *string
        runId: {<<: *uuid, description: "The same on every retry, instance, rerun and backfill of this run."}
        source: *source
        scheduledAt: *time
        previousScheduledAt: {type: [string, "null"], format: date-time, description: The fire that this shard ran before.}
        attempt: {type: integer, minimum: 1, description: Counts the calls for this step.}
        step: {type: integer, minimum: 0}
        fence: {<<: *int64, maximum: 9007199254740991, description: Grows with every call for a shard.}
        checkpoint: *checkpoint
        callbackUrl: {type: string, description: "Secret. Add `/heartbeat`, `/complete` or `/fail`."}
        hook: *hook
        outcomes:
          type: array
          description: For the after hook.
          items:
            type: object
            required: [shardingItem, outcome]
            properties:
              shardingItem: *integer
              outcome: {anyOf: [*outcome, {type: "null"}], description: Null where none is known.}
        key: {type: string, description: A task's.}
        input: {<<: *input, description: "A task's, or that of the trigger that asked for the fire."}
        parent: *parent
        children:
          type: object
          description: After a wait for children. `failed` counts every other end.
          required: [succeeded, failed, skipped, pending, results]
          properties: {<<: *resultPage, succeeded: *integer, failed: *integer, skipped: *integer, pending: *integer}
        signals:
          type: array
          description: After a wait for a signal, in order. Empty if the time ran out.
          items: {type: object, required: [name, input], properties: {name: *string, input: *input}}
