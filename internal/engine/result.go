package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// transfers puts together what each rank last said of each transfer: the executor's rank of how
// it ran, and a buffer's rank of that buffer. Wrong data or a failure on any of them counts.
func (p *party) transfers() []transfer.TransferResult {
	all := make([]transfer.TransferResult, len(p.routes))
	for _, g := range p.guests {
		for i, told := range g.answer.Transfers {
			if r := p.routes[g.routes[i].Position]; r.Exe.Rank == g.rank {
				all[r.Position] = told
			}
		}
	}
	for _, g := range p.guests {
		for i, told := range g.answer.Transfers {
			each := &all[g.routes[i].Position]
			each.Mismatch, each.Stuck, each.Broken = cmp.Or(each.Mismatch, told.Mismatch), each.Stuck || told.Stuck, cmp.Or(each.Broken, told.Broken)
			for end := range min(len(each.Buffers), len(told.Buffers)) {
				if told.Buffers[end].Mem.Rank == g.rank {
					each.Buffers[end] = told.Buffers[end]
				}
			}
		}
	}
	for i, r := range p.routes {
		all[i].Transfer, all[i].SrcAdapter, all[i].DstAdapter = r.Transfer, r.Adapters[sourceEnd], r.Adapters[destinationEnd]
	}
	return all
}

// result assembles what the ranks' accounts of a trial show, and its error. After a failure there are no timings.
func (t *trial) result(failure error) (transfer.Result, error) {
	p := t.party
	result := transfer.Result{Iterations: p.timed, Transfers: p.transfers(), Warnings: p.warnings()}
	var (
		wrong []string
		total int64
	)
	for i, r := range t.routes {
		each := &result.Transfers[i]
		if !r.Background {
			total += r.Bytes
		}
		if each.Mismatch != nil {
			wrong = append(wrong, fmt.Sprintf("%s: %s", t.name(r), t.notation.Mismatch(each.Mismatch)))
		}
		if each.Validated = each.Validated && t.validated; each.Mismatch != nil || failure != nil {
			each.Validated, each.Queued, each.Timing, each.Start = false, false, transfer.Timing{}, 0
		}
		// A transfer whose other end failed or vanished is not itself at fault.
		if gravity(failure) == lostRank || r.networked() && !errors.Is(failure, transfer.ErrStuck) {
			each.Stuck, each.Broken = false, ""
		}
	}
	timings := map[transfer.Exe]transfer.Timing{}
	for _, g := range p.guests {
		for _, each := range g.answer.Executors {
			timings[each.Exe] = each.Timing
		}
	}
	result.Executors = t.executors(func(*route) bool { return true })
	for i := range result.Executors {
		each := &result.Executors[i]
		if failure == nil && !slices.ContainsFunc(each.Transfers, func(i int) bool { return result.Transfers[i].Mismatch != nil }) {
			each.Timing = timings[each.Exe]
		}
	}
	t.addLoads(&result, failure)
	if failure == nil && len(wrong) == 0 {
		result.Aggregate = t.aggregate.timing(total)
	}
	if t.options.Validation == transfer.ValidateNever {
		result.Warnings = append(result.Warnings, "validation is off, so these figures may be for data that never arrived")
	}
	if t.mixed && slices.ContainsFunc(result.Transfers, func(each transfer.TransferResult) bool { return outlasts(each, result.Aggregate) }) {
		result.Warnings = append(result.Warnings,
			"a ping-pong outlasts the other transfers, so some of its laps are not under their load; give it fewer laps, or them more bytes")
	}

	switch {
	case len(wrong) == 0:
		return result, failure
	case failure == nil:
		return result, fmt.Errorf("%w in %s", transfer.ErrMismatch, listed(wrong))
	default:
		return result, fmt.Errorf("%w; before that, %w in %s", failure, transfer.ErrMismatch, listed(wrong))
	}
}

// addLoads takes the loads out of a result's transfers, and lists them by themselves.
func (t *trial) addLoads(result *transfer.Result, failure error) {
	if first := slices.IndexFunc(t.routes, func(r *route) bool { return r.Background }); first >= 0 {
		result.Transfers = result.Transfers[:first]
	}
	gaps := false
	for _, g := range t.party.guests {
		for _, load := range g.answer.Loads {
			if load.Validated = t.validated && load.Mismatch == nil && failure == nil; load.Mismatch != nil || failure != nil {
				load.Rate, load.Duty = 0, 0
			}
			gaps = gaps || failure == nil && load.Overlap < workload.MinOverlap
			result.Loads = append(result.Loads, load)
		}
	}
	if gaps {
		result.Warnings = append(result.Warnings, "the load may not have run for the whole timed part, so some of these figures may be those without it")
	}
}

func (l *layout) name(r *route) string {
	if r.computes() {
		return fmt.Sprintf("%s on %s", r.Work.Describe().Name, l.notation.Exe(r.Exe))
	}
	return fmt.Sprintf("transfer %d (%s)", r.Position, l.notation.Transfer(r.Transfer))
}

// blame names a route in an error, if there is one.
func (l *layout) blame(r *route, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", l.name(r), err)
}

// listed joins the first few items. The result has them all.
func listed(items []string) string {
	const most = 4
	if len(items) <= most {
		return strings.Join(items, ", and ")
	}
	return fmt.Sprintf("%s, and %d more", strings.Join(items[:most], ", and "), len(items)-most)
}
