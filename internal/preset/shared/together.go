package shared

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/transfer"
)

// Refusal returns why the machine cannot run some transfers as a test, or nil.
func Refusal(r *runner.Runner, transfers ...transfer.Transfer) (refusal *transfer.Refusal) {
	errors.As(r.Check(transfer.Test{Transfers: transfers}), &refusal)
	return refusal
}

// Refuses reports whether the machine cannot run a transfer, whatever runs beside it.
func Refuses(r *runner.Runner, t transfer.Transfer) bool { return Refusal(r, t) != nil }

// LeavesNode reports whether a transfer uses the network, or memory of another rank.
func LeavesNode(t transfer.Transfer) bool {
	return t.Exe.Kind.Networked() || slices.ContainsFunc(slices.Concat(t.Src, t.Dst), func(m transfer.Mem) bool { return m.Rank != t.Exe.Rank })
}

// RunTogether runs transfers as one test, which the caller has told the runner to expect. Each
// that the machine refuses becomes a skipped test of its own, so that the others still run. It
// returns the test, which is the zero Test if all were refused, and the record of every transfer.
//
// A machine may lack a path by design, but a cluster that lacks one does not pass.
func RunTogether(r *runner.Runner, transfers []transfer.Transfer, labels map[string]string) (result.Test, []result.Transfer) {
	var groups [][]int
	var able []int
	for i, t := range transfers {
		if Refuses(r, t) {
			groups = append(groups, []int{i})
		} else {
			able = append(able, i)
		}
	}
	if able != nil {
		groups = slices.Insert(groups, 0, able)
	}
	r.Expect(len(groups) - 1)

	var together result.Test
	records := make([]result.Transfer, len(transfers))
	for g, group := range groups {
		c := runner.Case{Labels: labels}
		for _, i := range group {
			c.Test.Transfers = append(c.Test.Transfers, transfers[i])
		}
		test := r.Run(c)
		if test.Cause != nil && len(group) > 1 && slices.ContainsFunc(c.Test.Transfers, func(t transfer.Transfer) bool { return Refuses(r, t) }) {
			// Setting up has shown a pair to have no peer access.
			r.Expect(2 - len(groups))
			return RunTogether(r, transfers, labels)
		}
		for k, i := range group {
			records[i] = test.Transfers[k]
		}
		if g == 0 && able != nil {
			together = test
		} else if LeavesNode(c.Test.Transfers[0]) {
			r.Incomplete(fmt.Sprintf("%s cannot be tested: %s", test.Transfers[0].Route(), test.Reason))
		}
	}
	return together, records
}

// SkipDiagonal gives the empty diagonal of a matrix of GPUs a record, as one skipped test.
func SkipDiagonal(r *runner.Runner, gpus int, reason string, transferOf func(Pair) transfer.Transfer) {
	r.Expect(1)
	SkipAll(r, Map(UpTo(gpus), func(gpu int) transfer.Transfer { return transferOf(Pair{gpu, gpu}) }), reason)
}

// SkipAll records transfers as one skipped test, which the caller has told the runner to expect.
func SkipAll(r *runner.Runner, transfers []transfer.Transfer, reason string) result.Test {
	return r.Run(runner.Case{Test: transfer.Test{Transfers: transfers}, Skip: reason})
}
