# promtool test rules rules_test.yaml
#
# Each check lists all the alerts that fire, so it also says that no other does.
rule_files: [rules.yaml]

tests:
  - name: a member is down, and another program's target is no member
    interval: 1m
    input_series:
      - {series: 'up{instance="w1"}', values: 1x4 0x20}
      - {series: 'shardkeel_router_groups{instance="w1"}', values: 0x4 stale}
      - {series: 'up{instance="g1"}', values: 1x4 0x2 1x20}
      - {series: 'shardkeel_router_groups{instance="g1"}', values: 0x25}
      - {series: 'up{instance="new", shardkeel_cluster="a"}', values: _x5 0x20}
      - {series: 'up{instance="other"}', values: 0x25}
    promql_expr_test:
      - expr: &firing group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="ShardkeelMemberDown", instance="w1"}', value: 1}
          - {labels: '{alertname="ShardkeelMemberDown", instance="new", shardkeel_cluster="a"}', value: 1}

  - name: a member keeps restarting
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{instance="w1"}', values: 1 2 3 4x5}
      - {series: 'shardkeel_router_groups{instance="w1"}', values: 0x8}
      - {series: 'process_start_time_seconds{instance="other"}', values: 1+1x8}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="ShardkeelMemberRestarts", instance="w1"}', value: 1}

  - name: one cluster loses its workers and another its gateways, though each pod of the rest is replaced
    interval: 1m
    input_series:
      - {series: 'shardkeel_commits_fenced_total{shardkeel_cluster="a", instance="w1"}', values: 0x4 stale}
      - {series: 'shardkeel_router_groups{shardkeel_cluster="a", instance="w1"}', values: 0x4 stale}
      - {series: 'shardkeel_router_groups{shardkeel_cluster="a", instance="g1"}', values: 0x2 stale}
      - {series: 'shardkeel_router_groups{shardkeel_cluster="a", instance="g2"}', values: _x3 0x10}
      - {series: 'shardkeel_router_groups{shardkeel_cluster="b", instance="g3"}', values: 0x4 stale}
      - {series: 'shardkeel_commits_fenced_total{shardkeel_cluster="b", instance="w2"}', values: 0x2 stale}
      - {series: 'shardkeel_commits_fenced_total{shardkeel_cluster="b", instance="w3"}', values: _x3 0x10}
      - {series: 'shardkeel_router_groups{shardkeel_cluster="b", instance="w3"}', values: _x3 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: []
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="ShardkeelNoWorker", shardkeel_cluster="a"}', value: 1}
          - {labels: '{alertname="ShardkeelNoGateway", shardkeel_cluster="b"}', value: 1}

  - name: shards have no owner as two gateways see it; a short failover does not matter
    interval: 1m
    input_series:
      - {series: 'shardkeel_attention{kind="no_owner", name="", instance="g1"}', values: 0x30}
      - {series: 'shardkeel_attention{kind="no_owner", name="cart", instance="g1"}', values: _x20 128x10}
      - {series: 'shardkeel_attention{kind="no_owner", name="cart", instance="g2"}', values: _x20 128x10}
      - {series: 'shardkeel_attention{kind="no_owner", name="order", instance="g1"}', values: _x9 64 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: []
      - expr: *firing
        eval_time: 22m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="ShardkeelShardsHaveNoOwner", name="cart"}', value: 1}

  - name: Redis goes back in time
    interval: 1m
    input_series:
      - {series: 'shardkeel_redis_rollbacks_total', values: 0x4 1x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="ShardkeelRedisLostWrites"}', value: 1}
      - expr: *firing
        eval_time: 70m
        exp_samples: []

  - name: a worker keeps refusing, and another refuses for a moment
    interval: 1m
    input_series:
      - {series: 'shardkeel_turns_total{instance="w1", code="unavailable"}', values: 0+1x10}
      - {series: 'shardkeel_turns_total{instance="w2", code="unavailable"}', values: 0 900x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="ShardkeelWorkerCannotCommit", instance="w1"}', value: 1}

  - name: commits are slow in one cluster
    interval: 1m
    input_series:
      - {series: 'shardkeel_commit_duration_seconds_bucket{shardkeel_cluster="a", le="0.1"}', values: 0+95x30}
      - {series: 'shardkeel_commit_duration_seconds_bucket{shardkeel_cluster="a", le="0.25"}', values: 0+100x30}
      - {series: 'shardkeel_commit_duration_seconds_bucket{shardkeel_cluster="a", le="+Inf"}', values: 0+100x30}
      - {series: 'shardkeel_commit_duration_seconds_bucket{shardkeel_cluster="b", le="0.1"}', values: 0+999x30}
      - {series: 'shardkeel_commit_duration_seconds_bucket{shardkeel_cluster="b", le="0.25"}', values: 0+1000x30}
      - {series: 'shardkeel_commit_duration_seconds_bucket{shardkeel_cluster="b", le="+Inf"}', values: 0+1000x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="ShardkeelCommitsAreSlow", shardkeel_cluster="a"}', value: 1}

  - name: commits are fenced again and again, and not only at one failover
    interval: 1m
    input_series:
      - {series: 'shardkeel_commits_fenced_total{shardkeel_cluster="a"}', values: 0 1x9 2x9 3x9}
      - {series: 'shardkeel_commits_fenced_total{shardkeel_cluster="b"}', values: 0 50x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 22m
        exp_samples:
          - {labels: '{alertname="ShardkeelCommitsAreFenced", shardkeel_cluster="a"}', value: 1}

  - name: calls stay unanswered, and not only during a move
    interval: 1m
    input_series:
      - {series: 'shardkeel_calls_total{type="cart", code="unavailable"}', values: 0+1x10}
      - {series: 'shardkeel_calls_total{type="order", code="outcome_unknown"}', values: 0+1x10}
      - {series: 'shardkeel_calls_total{type="moved", code="unavailable"}', values: 0 500 900x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="ShardkeelCallsAreUnanswered", type="cart"}', value: 1}
          - {labels: '{alertname="ShardkeelCallsAreUnanswered", type="order"}', value: 1}

  - name: a handler fails often; a rare failure and a rejection do not count
    interval: 1m
    input_series:
      - {series: 'shardkeel_turns_total{type="cart", method="add", code="handler_failed"}', values: 0+10x20}
      - {series: 'shardkeel_turns_total{type="cart", method="add", code="ok"}', values: 0+90x20}
      - {series: 'shardkeel_turns_total{type="cart", method="pay", code="handler_failed"}', values: 0+1x20}
      - {series: 'shardkeel_turns_total{type="cart", method="pay", code="insufficient_funds"}', values: 0+99x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="ShardkeelHandlersFail", type="cart", method="add"}', value: 1}

  - name: many calls are refused
    interval: 1m
    input_series:
      - {series: 'shardkeel_calls_total{type="cart", code="busy"}', values: 0+10x20}
      - {series: 'shardkeel_calls_total{type="cart", code="ok"}', values: 0+90x20}
      - {series: 'shardkeel_calls_total{type="order", code="busy"}', values: 0+1x20}
      - {series: 'shardkeel_calls_total{type="order", code="ok"}', values: 0+99x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="ShardkeelCallsAreRefused", type="cart"}', value: 1}

  - name: calls are slow
    interval: 1m
    input_series:
      - {series: 'shardkeel_call_duration_seconds_bucket{type="cart", le="1"}', values: 0+95x30}
      - {series: 'shardkeel_call_duration_seconds_bucket{type="cart", le="2.5"}', values: 0+100x30}
      - {series: 'shardkeel_call_duration_seconds_bucket{type="cart", le="+Inf"}', values: 0+100x30}
      - {series: 'shardkeel_call_duration_seconds_bucket{type="order", le="1"}', values: 0+999x30}
      - {series: 'shardkeel_call_duration_seconds_bucket{type="order", le="2.5"}', values: 0+1000x30}
      - {series: 'shardkeel_call_duration_seconds_bucket{type="order", le="+Inf"}', values: 0+1000x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="ShardkeelCallsAreSlow", type="cart"}', value: 1}

  - name: work is refused, and does not only wait
    interval: 1m
    input_series:
      - {series: 'shardkeel_dispatcher_health{dispatcher="cpu"}', values: 2x10}
      - {series: 'shardkeel_dispatcher_health{dispatcher="jobs"}', values: 1x10}
      - {series: 'shardkeel_pool_health{service="mail"}', values: 2x10}
      - {series: 'shardkeel_pool_health{service="fax"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="ShardkeelDispatcherIsOverloaded", dispatcher="cpu"}', value: 1}
          - {labels: '{alertname="ShardkeelPoolIsOverloaded", service="mail"}', value: 1}

  - name: an entity stays held
    interval: 1m
    input_series:
      - {series: 'shardkeel_entities_held_age_seconds{type="wallet"}', values: 0+60x5}
      - {series: 'shardkeel_entities_held_age_seconds{type="order"}', values: 9x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="ShardkeelEntityIsHeld", type="wallet"}', value: 1}

  - name: a dead letter comes, and is retried
    interval: 1m
    input_series:
      - {series: 'shardkeel_dead_letters{type="cart"}', values: 0 1x4 0x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="ShardkeelDeadLetters", type="cart"}', value: 1}
      - expr: *firing
        eval_time: 7m
        exp_samples: []

  - name: messages are stuck or many, and not only under way
    interval: 1m
    input_series:
      - {series: 'shardkeel_backlog{destination="stuck"}', values: 1x20}
      - {series: 'shardkeel_backlog{destination="many"}', values: 9000-10x20}
      - {series: 'shardkeel_backlog{destination="busy"}', values: 5 9 4 8 3 7 9 2 6 8 4 9 3 5 7 2 8 4 6 3}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="ShardkeelMessagesAreStuck", destination="stuck"}', value: 1}
          - {labels: '{alertname="ShardkeelBacklogIsLarge", destination="many"}', value: 1}

  - name: timers are late
    interval: 1m
    input_series:
      - {series: 'shardkeel_timer_lag_seconds_bucket{type="cart", le="5"}', values: 0+95x30}
      - {series: 'shardkeel_timer_lag_seconds_bucket{type="cart", le="10"}', values: 0+100x30}
      - {series: 'shardkeel_timer_lag_seconds_bucket{type="cart", le="+Inf"}', values: 0+100x30}
      - {series: 'shardkeel_timer_lag_seconds_bucket{type="order", le="5"}', values: 0+999x30}
      - {series: 'shardkeel_timer_lag_seconds_bucket{type="order", le="10"}', values: 0+1000x30}
      - {series: 'shardkeel_timer_lag_seconds_bucket{type="order", le="+Inf"}', values: 0+1000x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="ShardkeelTimersAreLate", type="cart"}', value: 1}

  - name: runs are parked until they are resumed, and other things need attention for longer
    interval: 1m
    input_series:
      - {series: 'shardkeel_attention{kind="parked_runs", name="checkout"}', values: 2x80 stale}
      - {series: 'shardkeel_attention{kind="memory"}', values: 1x30 0x60}
      - {series: 'shardkeel_attention{kind="unloadable", name="cart"}', values: 1x90}
      - {series: 'shardkeel_attention{kind="erasure", name="tenant"}', values: 1x90}
      - {series: 'shardkeel_attention{kind="paused", name="tenant"}', values: 1x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="ShardkeelRunsAreParked", name="checkout"}', value: 1}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ShardkeelRedisIsNearlyFull"}', value: 1}
          - {labels: '{alertname="ShardkeelRunsAreParked", name="checkout"}', value: 1}
          - {labels: '{alertname="ShardkeelEntitiesCannotLoad", name="cart"}', value: 1}
          - {labels: '{alertname="ShardkeelErasureIsStuck", name="tenant"}', value: 1}
      - expr: *firing
        eval_time: 85m
        exp_samples:
          - {labels: '{alertname="ShardkeelEntitiesCannotLoad", name="cart"}', value: 1}
          - {labels: '{alertname="ShardkeelErasureIsStuck", name="tenant"}', value: 1}
          - {labels: '{alertname="ShardkeelTypeIsPaused", name="tenant"}', value: 1}

  - name: consumers are far behind, stuck or failing, and not only busy
    interval: 1m
    input_series:
      - {series: 'shardkeel_consumer_behind{consumer="far", instance="w1"}', values: 8000-10x20}
      - {series: 'shardkeel_consumer_behind{consumer="far", instance="w2"}', values: 8000-10x20}
      - {series: 'shardkeel_consumer_behind{consumer="paused"}', values: 1+5x20}
      - {series: 'shardkeel_consumer_behind{consumer="busy"}', values: 5 9 4 8 3 7 9 2 6 8 4 9 3 5 7 2 8 4 6 3}
      - {series: 'shardkeel_consumer_events_total{consumer="broken", event="failed"}', values: 0+12x20}
      - {series: 'shardkeel_consumer_events_total{consumer="busy", event="failed"}', values: 0 3x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="ShardkeelConsumerIsBehind", consumer="far"}', value: 1}
          - {labels: '{alertname="ShardkeelConsumerIsStuck", consumer="paused"}', value: 1}
          - {labels: '{alertname="ShardkeelConsumerFails", consumer="broken"}', value: 1}

  - name: a consumer lapses, and later again
    interval: 1m
    input_series:
      - {series: 'shardkeel_consumer_events_total{consumer="search", event="lapsed"}', values: _x5 3x74 4x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="ShardkeelConsumerLapsed", consumer="search"}', value: 1}
      - expr: *firing
        eval_time: 70m
        exp_samples: []
      - expr: *firing
        eval_time: 81m
        exp_samples:
          - {labels: '{alertname="ShardkeelConsumerLapsed", consumer="search"}', value: 1}
