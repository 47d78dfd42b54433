package entity

import (
	"github.com/shardkeel/shardkeel/internal/entity/outbox"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// handling is how a shard treats one kind of message. Exactly one of turn, edit, alone and direct is set.
type handling struct {
	// fenced says that a local region refuses the kind.
	fenced bool
	// fields names what is read before the message goes on, in place of dedupe.Fields.
	fields func(*call.Request) []string

	// turn decides the message in a turn of its entity.
	turn func(*Shard, *entity, *message) Change
	// removes says that the turn needs nothing of the entity, so it works even where reading or starting fails.
	removes bool
	// anyVersion says that the turn may run on a state that is newer than this code.
	anyVersion bool

	// edit decides a message that concerns only its record, under the lock. It sets the message's result.
	edit func(*Shard, *message) outbox.Edit
	// alone takes a message that has a course of its own, under the lock.
	alone func(*Shard, *message)
	// direct takes a request that no limit on messages may refuse: one that ends a transaction, or one that needs no entity.
	direct func(*Shard, *call.Envelope, func(call.Reply))
	// gathers says that other entities have their turns first.
	gathers bool
}

// handlingOf is the table of the kinds that reach a shard. The zero row is for one that does not.
func handlingOf(kind call.Kind) handling {
	switch kind {
	case call.Command, call.Query, call.View, call.Start:
		return handling{turn: (*Shard).call}
	case call.Delete:
		return handling{turn: (*Shard).remove, removes: true}
	case call.Remove:
		return handling{turn: (*Shard).remove, removes: true, anyVersion: true}
	case call.Watch:
		return handling{fenced: true, turn: (*Shard).look}
	case call.Wake:
		return handling{fenced: true, turn: (*Shard).tick}
	case call.GiveUpTick:
		return handling{fenced: true, turn: (*Shard).giveUpTick, anyVersion: true}
	case call.Reindex:
		return handling{fenced: true, turn: (*Shard).reindex}
	case call.Find:
		return handling{fenced: true, turn: (*Shard).judgeQuery, anyVersion: true}
	case call.Forget:
		return handling{fenced: true, fields: floorField, edit: (*Shard).forget}
	case call.Keep:
		return handling{fenced: true, edit: (*Shard).prolong}
	case call.Withdraw:
		return handling{fenced: true, edit: (*Shard).refuseDelivery}
	case call.Retry:
		return handling{fenced: true, fields: letterField, edit: (*Shard).retryLetter}
	case call.Discard:
		return handling{fenced: true, fields: letterField, edit: (*Shard).discardLetter}
	case call.Status:
		return handling{fenced: true, alone: (*Shard).readStatus}
	case call.Cancel, call.GiveUpSend, call.DropSend:
		return handling{fenced: true, alone: (*Shard).startWithdrawal}
	case call.Transact, call.Survey:
		return handling{fenced: true, turn: (*Shard).transact, gathers: true}
	case call.Prepare:
		return handling{fenced: true, turn: (*Shard).vote}
	case call.Settle:
		return handling{fenced: true, direct: (*Shard).settle}
	case call.Inquire:
		return handling{fenced: true, direct: (*Shard).rule}
	case call.Attend:
		return handling{fenced: true, direct: (*Shard).takePresence}
	case call.Probe:
		return handling{fenced: true, turn: (*Shard).probed, anyVersion: true}
	case call.Fire:
		return handling{fenced: true, turn: (*Shard).fire}
	case call.Repair:
		return handling{turn: (*Shard).repair, anyVersion: true}
	case call.Erase:
		return handling{fenced: true, turn: (*Shard).erase, removes: true, anyVersion: true}
	case call.Scrub:
		return handling{fenced: true, fields: targetField, edit: (*Shard).scrub}
	case call.Reopen:
		return handling{fenced: true, turn: (*Shard).reopen, removes: true, anyVersion: true}
	case call.AwaitErasure:
		return handling{fenced: true, turn: (*Shard).passTurn, removes: true, anyVersion: true}
	case call.Consumed:
		return handling{fenced: true, turn: (*Shard).passTurn, anyVersion: true}
	case call.Act, call.Peek:
		return handling{fenced: true, turn: (*Shard).act}
	default:
		return handling{}
	}
}

func floorField(r *call.Request) []string { return []string{record.FloorField(r.Delivery.Source)} }

func letterField(r *call.Request) []string { return []string{record.DeadField(r.ID, r.Target)} }

func targetField(r *call.Request) []string { return []string{r.Target} }
