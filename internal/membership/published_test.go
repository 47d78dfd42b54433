package membership_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

func TestDescriptionsFollowDeploys(t *testing.T) {
	ctx, w := watch(t)
	describing := func(method string) string {
		return `{"family":"entity","methods":{"` + method + `":{"kind":1}}}`
	}
	join := func(uid, version, typ, method string) error {
		p := hosting(typ, typ)
		p.Version, p.Types[0].API = version, record.NewAPI(describing(method))
		_, err := membership.Join(ctx, w, membership.Applicant{UID: uid, Profile: p})
		return err
	}
	deploy := func(uid, version, method string, want ...string) {
		t.Helper()
		if err := join(uid, version, "cart", method); err != nil {
			t.Fatal(err)
		}
		v := w.Await(ctx, func(v *membership.View) bool { return v.Members[uid] != nil })
		for i := range want {
			want[i] = describing(want[i])
		}
		if current, _ := v.Published(); !slices.Equal(current[0].Texts, want) || len(v.APIs) != len(want) {
			t.Fatalf("after %s joined, %v is published and %v is stored; want %v", uid, current[0].Texts, v.APIs, want)
		}
	}
	deploy("a", "1.9.0", "old", "old")
	deploy("b", "1.10.0", "add_item", "add_item", "old")
	deploy("c", "1.9.0", "old", "add_item", "old")
	for _, uid := range []string{"a", "c"} {
		if err := w.Amend(ctx, uid, func(s *record.Standing) { s.Status = record.Down }); err != nil {
			t.Fatal(err)
		}
	}
	deploy("d", "1.10.0", "add_item", "add_item")

	if err := join("e", "1.0.0", "cart_add", "item"); err == nil || !strings.Contains(err.Error(), `method "add_item" of type "cart"`) {
		t.Errorf("a colliding type joined with %v", err)
	}
}
