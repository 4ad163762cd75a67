package etcdstore

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAPageGivesBackAnySpanAndIsStoredOnlyWhenFull(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 200 {
		var p page
		var all []Position
		// The first page after a deletion starts in the middle.
		for at := (Position{Version: random.Int64N(1000)}); p.count == 0 || at.Version%versionsPerPage != 0; {
			if _, err := decodePage(p.encode()); err == nil {
				t.Fatalf("a page that ends at version %d was read as whole", p.last.Version)
			}
			at = Position{Version: at.Version + 1, RecordVersion: at.RecordVersion + 1 + random.Int64N(1<<20), seq: at.seq + 1 + random.Int64N(1<<20), Size: random.IntN(1 << 20)}
			p, all = p.with(at), append(all, at)
		}
		first := random.IntN(len(all))
		want := all[first : first+1+random.IntN(len(all)-first)]
		if got := must(decodePage(p.encode())).appendSpan(nil, want[0].Version, want[len(want)-1].Version); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}
