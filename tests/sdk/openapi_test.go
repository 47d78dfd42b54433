package sdk

import (
	"strings"
	"testing"

	sk "github.com/shardkeel/shardkeel"
)

func TestTheDocumentHasPublicWorkflows(t *testing.T) {
	type order struct {
		Cents int64 `json:"cents"`
	}
	app, function := sk.NewApp(), func(*sk.Flow, order) (order, error) { return order{}, nil }
	sk.Workflow[order, order]("refund", sk.Public).Handle(app, function)
	nightly := sk.Workflow[order, order]("nightly")
	nightly.Handle(app, function)
	nightly.Schedule(app, "daily", sk.Cron("@daily"), order{})
	document, err := app.OpenAPI()
	if text := string(document); err != nil || !strings.Contains(text, `"RefundRunResult"`) || strings.Contains(text, "nightly") || strings.Contains(text, "workflow.refund") {
		t.Errorf("the document must have the public workflow's own routes, and no more: %v", err)
	}
}

func TestCollidingNamesAreRefusedBeforeConnecting(t *testing.T) {
	type basketID string
	basket, app := sk.Entity[basketID, sk.None]("basket"), sk.NewApp()
	handle := func(name string) {
		sk.Command[sk.None, sk.None](basket, name, sk.Public).Handle(app, func(*sk.Turn, *sk.None, sk.None) (sk.None, error) {
			return sk.None{}, nil
		})
	}
	handle("add_item")
	if document, err := app.OpenAPI(); err != nil || !strings.Contains(string(document), `"/v1/entities/basket/{id}/add_item"`) {
		t.Fatalf("the document lacks the method's path: %v", err)
	}
	handle("add-item")
	_, printed := app.OpenAPI()
	for _, err := range []error{printed, app.Run(t.Context())} {
		if err == nil || !strings.Contains(err.Error(), "BasketAddItem") {
			t.Errorf("got %v, want the name that collides", err)
		}
	}
}
