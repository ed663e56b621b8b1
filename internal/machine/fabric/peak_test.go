package fabric

import (
	"math"
	"testing"

	"github.com/go-transferbench/transferbench/transfer"
)

func together(transfers ...transfer.TransferResult) transfer.Result {
	result := transfer.Result{Transfers: transfers}
	for _, t := range transfers {
		result.Aggregate.Mean = max(result.Aggregate.Mean, t.Start+t.Mean)
	}
	return result
}

func TestUtilizationCountsAllUsersOfALink(t *testing.T) {
	const gen3, gen5, memory = 15.754, 63.015, 1000.0
	type run struct {
		line            string
		gigabytes, gbps float64
		// utilization and users are what is wanted.
		utilization float64
		users       int
	}
	for name, runs := range map[string][]run{
		"a host link":                {{"C0 D2 G2", 1, 25, 50 / gen5, 2}, {"C0 G2 G2", 1, 25, 50 / gen5, 2}},
		"not its other direction":    {{"C0 D2 G2", 1, 40, 40 / gen5, 1}, {"G2 D2 C0", 1, 30, 30 / gen5, 1}},
		"a switch's uplink":          {{"C0 D0 G0", 1, 6, 12 / gen3, 2}, {"C0 D1 G1", 1, 6, 12 / gen3, 2}},
		"an uplink that is wider":    {{"C0 D0 G0", 1, 13, 13 / gen3, 1}, {"C0 D1 G1", 1, 13, 13 / gen3, 1}},
		"GPU memory, by its passes":  {{"G2 G2 G2", 1, 200, 600 / memory, 2}, {"G2 G2 N", 1, 200, 600 / memory, 2}},
		"a slow link beside memory":  {{"G2 G2 G2", 80, 400, 805 / memory, 2}, {"C0 D2 G2", 1, 5, 5 / gen5, 1}},
		"one speeds up once alone":   {{"C0 D2 G2", 1, 25, 50 / gen5, 2}, {"C0 G2 G2", 9, 45, 50 / gen5, 2}},
		"a straggler stays low":      {{"C0 D2 G2", 1, 20, 40 / gen5, 3}, {"C0 D2 G2", 1, 20, 40 / gen5, 3}, {"C0 G2 G2", 1, 2, 6 / gen5, 3}},
		"not a path that is unknown": {{"C0 D2 G2", 1, 25, 25 / gen5, 1}, {"C0 D2 C0", 1, 25, 0, 0}},
	} {
		m := testModel()
		var transfers []transfer.TransferResult
		for _, r := range runs {
			each := ran(t, m, r.line, r.gbps)
			each.Bytes, each.Mean = int64(r.gigabytes*1e9), r.gigabytes/r.gbps
			transfers = append(transfers, each)
		}
		for i, got := range m.Peaks(together(transfers...)) {
			if want := runs[i]; math.Abs(got.Utilization-want.utilization) > 0.001 || got.Transfers != want.users {
				t.Errorf("%s: %s has %+v, want %.3f by %d", name, want.line, got, want.utilization, want.users)
			}
		}
	}
}

func TestTransfersThatTookTurnsAreNotAdded(t *testing.T) {
	m := testModel()
	result := together(ran(t, m, "C0 D2 G2", 50), ran(t, m, "C0 G2 G2", 50))
	result.Aggregate.Mean *= 2
	if got := m.Peaks(result)[0]; math.Abs(got.Utilization-50/63.015) > 0.001 {
		t.Errorf("got %+v, want the share of one", got)
	}
}

func TestRanksOnOneHostShareItsLinks(t *testing.T) {
	for boot, want := range map[string]int{"first": 2, "second": 1} {
		m := testModel()
		m.Ranks, m.RankAttributes = []transfer.Topology{m.Topology, m.Topology}, append(m.RankAttributes, m.Attributes, m.Attributes)
		m.Ranks[0].Boot, m.Ranks[1].Boot = "first", boot
		result := together(ran(t, m, "R0C0 R0D2 R0G2", 25), ran(t, m, "R1C0 R1D2 R1G2", 25))
		if got := m.Peaks(result)[0]; got.Transfers != want || math.Abs(got.Utilization-float64(25*want)/63.015) > 0.001 {
			t.Errorf("with rank 1 on the %s host, got %+v, want the share of %d", boot, got, want)
		}
	}
}
