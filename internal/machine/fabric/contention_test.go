package fabric

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/go-transferbench/transferbench/transfer"
)

// weigh makes one pass over time. This holds it to the sum over every pair of users.
func TestWeighAgreesWithItsDefinition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var l sharedResource
		for position := range 1 + random.IntN(30) {
			// Few distinct times, so that some users end together.
			run := func(bytes int64) transfer.TransferResult {
				return transfer.TransferResult{Timing: transfer.Timing{Bytes: bytes, Mean: float64(1+random.IntN(12)) / 1000}}
			}
			bytes := 4 + random.Int64N(1<<30)
			l.users = append(l.users, user{Measurement{run(bytes), run(bytes)}, position, 1 + random.IntN(2)})
		}
		l.computeCarried()
		want := 0.0
		for _, ended := range l.users {
			gigabytes, by := 0.0, ended.Together.Mean
			for _, u := range l.users {
				left := u.Alone.GBps() * max(u.Together.Mean-by, 0)
				gigabytes += float64(u.passes) * max(float64(u.Together.Bytes)/1e9-left, 0)
			}
			want = max(want, gigabytes/by)
			if got := l.carried[ended.position]; !(math.Abs(got/want-1) < 1e-9) {
				t.Fatalf("user %d of %d saw %v GB/s, want %v", ended.position, len(l.users), got, want)
			}
		}
	}
}
