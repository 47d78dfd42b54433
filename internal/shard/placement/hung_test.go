package placement

import "testing"

func TestHungShardsStayUnderLoad(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		l := anyLoad(t, seed)
		// One on each host, so that the counts can always do without it.
		var hung []int
		shards, has := l.spaces[0].Shards, map[string]bool{}
		for _, i := range l.random.Perm(len(shards)) {
			if !has[shards[i].Owner] {
				has[shards[i].Owner], shards[i].Hung, hung = true, true, append(hung, i)
			}
		}
		l.settle()
		for _, loads := range l.loads {
			clear(loads)
		}
		l.run(lull + 5)
		l.wantEvenCounts()
		for _, i := range hung {
			if l.trips[[2]int{0, i}] > 0 {
				t.Errorf("the hung shard %d has moved", i)
			}
		}
	})
}

func TestTheCountsAreEvenedThoughAllShardsHang(t *testing.T) {
	l := newLoaded(t, 0, 3, 12)
	for i := range l.spaces[0].Shards {
		l.spaces[0].Shards[i] = Shard{Owner: "w0", Hung: true}
	}
	l.run(5)
	l.wantEvenCounts()
}
