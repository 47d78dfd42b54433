package httpapi_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	httpapi "github.com/shardkeel/shardkeel/internal/http"
	"github.com/shardkeel/shardkeel/internal/http/auth"
)

func TestMixedUseLeavesNothingBehind(t *testing.T) {
	for seed := range uint64(12) {
		both, one := parseKeys(t, "ann:ann-secret:write,bob:bob-secret:write"), parseKeys(t, "bob:bob-secret:write")
		o := httpapi.Options{Keyring: auth.NewKeyring(both), Memory: httpapi.SmallMemory(400 << 10)}
		inLounge(t, o, 40<<10, func(t *testing.T, g *socketGateway, l *lounge) {
			var clients sync.WaitGroup
			for c := range uint64(6) {
				s, random := g.open(bearer+"bob-secret"), rand.New(rand.NewPCG(seed, c))
				go func() { _ = sip(t, s, time.Duration(c*c)*5*time.Millisecond, func([]byte) {}) }()
				clients.Go(func() {
					defer func() { _ = s.CloseNow() }()
					for range 150 {
						id := random.IntN(6)
						join := fmt.Sprintf(`{"id":%d,"op":"watch","type":"counter","entity":"a","presence":%d}`, id, random.IntN(9))
						m := []string{
							join, join, join, watchOn(id, "b"), fmt.Sprintf(`{"id":%d,"op":"unwatch"}`, id), views(3), callOn(50, "a", "add", "1"),
							fmt.Sprintf(authWith, "ann-secret"), fmt.Sprintf(authWith, "bob-secret"),
						}[random.IntN(9)]
						if s.Write(t.Context(), websocket.MessageText, []byte(m)) != nil {
							return
						}
						switch random.IntN(30) {
						case 0:
							o.Keyring.Replace(one)
						case 1:
							o.Keyring.Replace(both)
						case 2, 3, 4:
							g.emit(1)
						}
						time.Sleep(time.Duration(random.IntN(3)) * 50 * time.Millisecond)
					}
				})
			}
			clients.Wait()
			time.Sleep(2 * time.Second)
			if g.sockets.Count()+l.present()+int(o.Memory.Used()) > 0 {
				t.Errorf("seed %d leaves %d sockets, %d members and %d bytes", seed, g.sockets.Count(), l.present(), o.Memory.Used())
			}
		})
	}
}
