package sim

const (
	effectsCountAsErased  = "a request that has run is answered with erased"
	stepsWaitForTheID     = "a step of a dropped transaction waits for the next life"
	callersLeaveEarly     = "an erasing call is answered when its shard moves"
	scrubsRestoreReceipts = "an erasure stores a dropped receipt again"
	retriesWedge          = "an erasure cannot drop a late message of its own"
	stepsIgnorePauses     = "a paused workflow takes steps"
)

// operatorMutants are the bugs in erasure, pauses, firing and retries in bulk.
var operatorMutants = []mutant{
	{"an erasure leaves the feed", []Guarantee{ErasureRemoves}, []edit{
		{"entity/eraser.go", "if !x.feed.Erase(ctx, x.id) {", "if false {"},
	}},
	{"an erasure misses delayed sends", []Guarantee{ErasureRemoves, Progress}, []edit{
		{"storage/inbound.go", "[]Range{delayedSends, queuedSends}", "[]Range{queuedSends}"},
	}},
	{"an erasure leaves the dead letters of others", []Guarantee{ErasureRemoves}, []edit{
		{"entity/eraser.go", "return x.withInbound(ctx, &x.rt.letterSearches, call.Discard)", "return nil"},
	}},
	{"an erasure forgets its keys", []Guarantee{KeyedOnce, ErasureRemoves}, []edit{
		{"storage/record/erasure.go", "} else if scrubbed == nil {", "} else if scrubbed == nil || kind.Letter == KindKey {"},
	}},
	{"an erasure without force drops sends", []Guarantee{ErasureSpares}, []edit{
		{"entity/erase.go", "report.Total > 0 && !force {", "report.Total > 0 && !force && false {"},
	}},
	{"an erasure drops the sends of its own turn", []Guarantee{ErasureSpares}, []edit{
		{"entity/erase.go", "change.Effects != nil && i < len(change.Sends)", "false"},
	}},
	{"an erasure is acknowledged as it begins", []Guarantee{ErasureRemoves}, []edit{
		{"node/client/admin_acts.go", "c.Call(ctx, &end).Err; err != nil {", "(*call.Error)(nil); err != nil {"},
		{"entity/turn.go", "err == nil && m.erasure != nil {", "err == nil && m.erasure != nil && m.env.Kind != call.Erase {"},
	}},
	{effectsCountAsErased, []Guarantee{HonestErrors}, []edit{
		{"entity/withdraw.go", "last.Reply, err = s.askToRefuse(ctx, m, age, refusal)", "if last.Reply, err = s.askToRefuse(ctx, m, age, refusal); refusal == outbox.ErrErased {\nlast.Reply = call.Reply{Err: refusal}\n}"},
	}},
	{stepsWaitForTheID, []Guarantee{ErasureRemoves}, []edit{
		{"entity/erase.go", "refusal.Resend = m.env.Kind != call.Prepare || !m.durable()", ""},
		{"entity/sends.go", "m.env.Target == call.CodeErased &&", "false &&"},
	}},
	{callersLeaveEarly, []Guarantee{ErasureRemoves}, []edit{
		{"entity/erase.go", "x.awaitSuccessor(ctx, m.env.Deadline)", ""},
	}},
	{scrubsRestoreReceipts, []Guarantee{NothingBehind}, []edit{
		{"entity/eraser.go", " || x.forgotten[r.Field]:", ":"},
	}},
	{retriesWedge, []Guarantee{ErasuresEnd, Progress}, []edit{
		{"entity/eraser.go", "_ = s.dropSend(ctx, send.From, send.ID)", "_ = s.dropSend(context.WithoutCancel(ctx), send.From, send.ID)"},
		{"entity/sends.go", "case s.ledger.dooms(letter):", "case false:"},
	}},
	{"a paused type's timers run", []Guarantee{PausesHold}, []edit{
		{"entity/tick.go", "if s.Paused() {", "if false {"},
		{"entity/wakes.go", "if s.Paused() {", "if false {"},
	}},
	{"sends reach a paused type", []Guarantee{PausesHold}, []edit{
		{"entity/outbox/launch.go", " && !o.paused.holds(d)", ""},
		{"entity/sends.go", "a.Message != nil && s.isPaused(a.Message)", "false"},
	}},
	{stepsIgnorePauses, []Guarantee{PausesHold}, []edit{
		{"workflow/await.go", " || f.host.shard.Paused()", ""},
		{"workflow/host.go", "h.flows[id] != nil || h.shard.Paused()", "h.flows[id] != nil"},
	}},
	{"a fired tick runs again at its time", []Guarantee{TimerOnce}, []edit{
		{"entity/operator.go", "t.before = &Effects{Timers: []timers.Change{timers.Ticked(timer, time.UnixMilli(max(m.began.UnixMilli(), timer.Due)))}}", "_, _ = timers.Ticked, time.Now"},
	}},
	{"a retry in bulk passes over a letter that is refused", []Guarantee{Progress}, []edit{
		{"node/client/admin_settle.go", "err.Status != http.StatusNotFound || err.Code != call.CodeNotFound {", "err.Status == http.StatusTeapot {"},
	}},
}
