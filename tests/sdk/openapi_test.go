package sdk

import (
	"strings"
	"testing"

	sk "github.com/shardkeel/shardkeel"
)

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
