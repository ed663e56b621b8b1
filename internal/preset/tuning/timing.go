package tuning

import (
	"slices"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var timingMode = settings.Setting[int]{
	Name: "TIMING_MODE", Type: settings.Int(-1, 2), Default: "-1",
	Help:   "Show the aggregate (0), the best executor (1) or the best transfer (2)",
	Detail: "-1 is 2 for one transfer, 1 for one executor, and otherwise 0.",
}

// A timing says which measurement stands for a whole test. Its numbers are those of timingMode.
type timing int

const (
	byAggregate timing = iota
	byExecutor
	byTransfer
)

func chooseTiming(values *settings.Values, transfers []transfer.Transfer) timing {
	switch mode := timingMode.Get(values); {
	case mode >= 0:
		return timing(mode)
	case len(transfers) == 1:
		return byTransfer
	case slices.ContainsFunc(transfers, func(t transfer.Transfer) bool { return t.Exe != transfers[0].Exe }):
		return byAggregate
	}
	return byExecutor
}

// rate is unknown for a test in which any transfer failed.
func (t timing) rate(test result.Test) (best result.Number) {
	if t == byAggregate || test.Status != result.OK {
		return test.AggregateGBps
	}
	for _, each := range test.Transfers {
		rate := each.GBps
		if t == byExecutor {
			rate = each.ExecutorGBps
		}
		if rate.Above(best) {
			best = rate
		}
	}
	return best
}

// clock names what times the measurement of a test of kernels. A launch of one transfer that writes is timed by its events.
func (t timing) clock(options transfer.Options, transfers []transfer.Transfer) string {
	switch {
	case t == byAggregate:
		return "Aggregate-CPU"
	case options.HostClock:
		return "CPU"
	case t == byExecutor || options.StreamPerTransfer || len(transfers) == 1 && len(transfers[0].Dst) > 0:
		return "CUDA-event"
	}
	return "GPU wallclock"
}
