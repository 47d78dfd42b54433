# Alerts on Shardkeel's own metrics; see docs/alerts.md. The thresholds are starting points.
#
# Several clusters are told apart by the target label shardkeel_cluster. One cluster needs
# none, and no rule depends on the name of a job. Instead, every gateway and worker serves
# shardkeel_router_groups from its start, and only a worker serves shardkeel_commits_fenced_total.
groups:
  - name: shardkeel-members
    rules:
      # A target that has never answered is known only by its label.
      - alert: ShardkeelMemberDown
        expr: |
          up == 0 and on (job, instance) (up{shardkeel_cluster!=""} or last_over_time(shardkeel_router_groups[1d]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The gateway or worker at {{ $labels.instance }} does not answer.
          description: Read its log, and start it again. "shardkeel members" shows whether the cluster still has a worker there.

      - alert: ShardkeelMemberRestarts
        expr: |
          changes(process_start_time_seconds[30m]) >= 3 and on (job, instance) last_over_time(shardkeel_router_groups[30m])
        labels: {severity: warning}
        annotations:
          summary: The gateway or worker at {{ $labels.instance }} keeps restarting.
          description: Read the end of its last log. If that shows no cause, see whether it was killed for its memory.

      # Discovery forgets a stopped container, which then has no "up" to be zero.
      - alert: ShardkeelNoWorker
        expr: |
          group by (shardkeel_cluster) (last_over_time(shardkeel_commits_fenced_total[1d]))
            unless group by (shardkeel_cluster) (shardkeel_commits_fenced_total)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker answers.
          description: Start the workers. If they exit, their logs and "shardkeel doctor" say why.

      - alert: ShardkeelNoGateway
        expr: |
          group by (shardkeel_cluster) (
            last_over_time(shardkeel_router_groups[1d]) unless on (job, instance) last_over_time(shardkeel_commits_fenced_total[1d])
          ) unless group by (shardkeel_cluster) (shardkeel_router_groups unless on (job, instance) shardkeel_commits_fenced_total)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway answers.
          description: Start the gateways. If they exit, their logs say why.

      - alert: ShardkeelShardsHaveNoOwner
        expr: max by (shardkeel_cluster, name) (shardkeel_attention{kind="no_owner"}) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Shards of {{ $labels.name }} have no owner.
          description: Start or resume a worker that hosts the type. If you have retired the type, delete it.

  - name: shardkeel-redis
    rules:
      - alert: ShardkeelRedisIsNearlyFull
        expr: max by (shardkeel_cluster) (shardkeel_attention{kind="memory"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Redis uses over 90% of its maxmemory.
          description: Raise maxmemory, or delete data. "shardkeel top" says what fills it.

      - alert: ShardkeelRedisLostWrites
        expr: sum by (shardkeel_cluster) (increase(shardkeel_redis_rollbacks_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: Redis has lost acknowledged writes.
          description: Find the failover or restart, and reconcile what was written just before it. The workers have logged "Redis went back in time".

      # Here and below, a window that is shorter than "for" lets one short failure pass.
      - alert: ShardkeelWorkerCannotCommit
        expr: sum by (shardkeel_cluster, instance) (rate(shardkeel_turns_total{code="unavailable"}[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The worker at {{ $labels.instance }} keeps failing to commit calls.
          description: Run "shardkeel doctor", which says whether Redis is full or takes no writes. If it is full, raise maxmemory or delete data. If Redis is well, look in the worker's log for handlers that pass their deadline.

      - alert: ShardkeelCommitsAreSlow
        expr: histogram_quantile(0.99, sum by (shardkeel_cluster, le) (rate(shardkeel_commit_duration_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One commit in a hundred takes over {{ $value | humanizeDuration }}.
          description: Look at Redis's CPU, its disk, its replica and its SLOWLOG.

      - alert: ShardkeelCommitsAreFenced
        expr: sum by (shardkeel_cluster) (increase(shardkeel_commits_fenced_total[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Workers keep being replaced while they still run.
          description: Look for pauses near SHARDKEEL_LEASE_TTL, such as from a CPU limit, swapping or the network to Redis.

  - name: shardkeel-calls
    rules:
      - alert: ShardkeelCallsAreUnanswered
        expr: sum by (shardkeel_cluster, type) (rate(shardkeel_calls_total{code=~"unavailable|outcome_unknown"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Calls to {{ $labels.type }} keep ending in 503 or 504.
          description: Run "shardkeel doctor" and "shardkeel status". Redis may be away, full or without its replica, a shard may have no owner, or a handler may hang.

      # By turns, so that timers and sends count too.
      - alert: ShardkeelHandlersFail
        expr: |
          sum by (shardkeel_cluster, type, method) (rate(shardkeel_turns_total{code="handler_failed"}[5m]))
            / sum by (shardkeel_cluster, type, method) (rate(shardkeel_turns_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls of {{ $labels.type }}.{{ $labels.method }} fail in the handler.'
          description: '"shardkeel failures" has the cause. If it came with a deploy, roll that back.'

      - alert: ShardkeelCallsAreRefused
        expr: |
          sum by (shardkeel_cluster, type) (rate(shardkeel_calls_total{code="busy"}[5m]))
            / sum by (shardkeel_cluster, type) (rate(shardkeel_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls to {{ $labels.type }} get 429.'
          description: The answer's detail names the queue that is full. Look for one busy id or a slow handler, or add workers.

      - alert: ShardkeelCallsAreSlow
        expr: histogram_quantile(0.99, sum by (shardkeel_cluster, type, le) (rate(shardkeel_call_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One call to {{ $labels.type }} in a hundred takes over {{ $value | humanizeDuration }}.
          description: The dashboard shows whether calls wait for their turn or for Redis. If neither, a trace shows the slow handler.

      - alert: ShardkeelDispatcherIsOverloaded
        expr: max by (shardkeel_cluster, dispatcher) (shardkeel_dispatcher_health) == 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The dispatcher {{ $labels.dispatcher }} refuses work.
          description: Widen it with SHARDKEEL_DISPATCHER_SIZES or in code, or add workers.

      - alert: ShardkeelPoolIsOverloaded
        expr: max by (shardkeel_cluster, service) (shardkeel_pool_health) == 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A pool of {{ $labels.service }} refuses work.
          description: Give it more routees, or add workers.

      - alert: ShardkeelEntityIsHeld
        expr: max by (shardkeel_cluster, type) (shardkeel_entities_held_age_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A transaction has held an entity of {{ $labels.type }} for {{ $value | humanizeDuration }}.
          description: '"shardkeel held" names the entity that it waits for. Start a worker that hosts that one''s type.'

  - name: shardkeel-work
    rules:
      - alert: ShardkeelDeadLetters
        expr: sum by (shardkeel_cluster, type) (shardkeel_dead_letters) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.type }} has timers or sends that were given up: {{ $value }}.'
          description: '"shardkeel dead-letters list" shows why. Mend the cause, and then retry or discard them.'

      # A busy cluster always has some under way, but their number also falls, which resets() counts.
      - alert: ShardkeelMessagesAreStuck
        expr: sum by (shardkeel_cluster, destination) (shardkeel_backlog > 0 and resets(shardkeel_backlog[15m]) == 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Messages wait for {{ $labels.destination }}, and do not get fewer.
          description: '"shardkeel messages list" says what waits, and why. The destination may have no host, or keep failing.'

      - alert: ShardkeelBacklogIsLarge
        expr: sum by (shardkeel_cluster, destination) (shardkeel_backlog) > 5000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanize }} messages wait for {{ $labels.destination }}.'
          description: Add workers for it, or raise its limits. At SHARDKEEL_MAX_BACKLOG in a shard, senders get 429.

      - alert: ShardkeelTimersAreLate
        expr: histogram_quantile(0.99, sum by (shardkeel_cluster, type, le) (rate(shardkeel_timer_lag_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Timers of {{ $labels.type }} run over 5 s late.
          description: Add workers, or look for slow handlers.

      - alert: ShardkeelRunsAreParked
        expr: max by (shardkeel_cluster, name) (shardkeel_attention{kind="parked_runs"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: 'The workflow {{ $labels.name }} has parked runs: {{ $value }}.'
          description: '"shardkeel runs WORKFLOW --status parked" lists them. Mend the code, or resume them.'

      - alert: ShardkeelEntitiesCannotLoad
        expr: max by (shardkeel_cluster, name) (shardkeel_attention{kind="unloadable"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Entities of {{ $labels.name }} cannot be loaded.
          description: '"shardkeel status" names one, and says why. Deploy code that reads them, or repair their states.'

      - alert: ShardkeelErasureIsStuck
        expr: max by (shardkeel_cluster, name) (shardkeel_attention{kind="erasure"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An erasure of an entity of {{ $labels.name }} does not end.
          description: '"shardkeel status" says what it waits for. Its id takes no calls meanwhile.'

      - alert: ShardkeelTypeIsPaused
        expr: max by (shardkeel_cluster, name) (shardkeel_attention{kind="paused"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The timers, sends and runs of {{ $labels.name }} have been paused for an hour.
          description: '"shardkeel status" says who has paused it, and "shardkeel resume" ends the pause.'

      - alert: ShardkeelConsumerIsBehind
        expr: sum by (shardkeel_cluster, consumer) (shardkeel_consumer_behind) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The consumer {{ $labels.consumer }} is {{ $value | humanize }} changes behind.
          description: '"shardkeel consumers" has any error. If there is none, give it more hosts or a faster store, before it lapses.'

      - alert: ShardkeelConsumerIsStuck
        expr: sum by (shardkeel_cluster, consumer) (shardkeel_consumer_behind > 0 and resets(shardkeel_consumer_behind[15m]) == 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The consumer {{ $labels.consumer }} is behind, and does not catch up.
          description: '"shardkeel consumers" says whether it is paused, fails or has no host.'

      - alert: ShardkeelConsumerFails
        expr: sum by (shardkeel_cluster, consumer) (rate(shardkeel_consumer_events_total{event="failed"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Batches of the consumer {{ $labels.consumer }} keep failing.
          description: '"shardkeel consumers" has the error. It skips nothing, so it goes on once the cause is mended.'

      # This series begins at its first event, which increase() misses. The second half finds that one.
      - alert: ShardkeelConsumerLapsed
        expr: |
          group by (shardkeel_cluster, consumer) (
            increase(shardkeel_consumer_events_total{event="lapsed"}[1h]) > 0
              or (last_over_time(shardkeel_consumer_events_total{event="lapsed"}[1h])
                unless last_over_time(shardkeel_consumer_events_total{event="lapsed"}[1d] offset 1h))
          )
        labels: {severity: warning}
        annotations:
          summary: The consumer {{ $labels.consumer }} has lost changes, and gets a snapshot in their place.
          description: Check whatever needs every step, and not only the present state. "shardkeel consumers" says why it fell behind; or raise SHARDKEEL_FEED_RETENTION.
