package collective

import (
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/network"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var ringSize = settings.Setting[int]{
	Name: "RING_SIZE", Type: settings.Int(2, settings.Unbounded), Unset: "all",
	Help:   "GPUs in each ring",
	Detail: "It must divide the number of GPUs.",
}

// Rings is the preset rings.
func Rings() command.Command {
	return command.Command{
		Name: "rings", Summary: "Copy from each GPU to the next in its ring, all at once",
		Example: "rings 64M --ring-size 4 --stride 2", Title: "Rings", SpansRanks: true,
		Settings: []settings.Any{
			ringSize, shared.RingStride, blocksPerTransfer, shared.MemType, shared.FineGrain, shared.NumGPUs,
			useDMAExecutor, shared.RemoteRead, shared.ShowDetails, shared.QueuePairs, shared.ReadSources,
		},
		Run: runRings,
	}
}

// strided orders the numbers below n by steps, and starts again from the next whenever a cycle closes.
func strided(n, step int) []int {
	var order []int
	taken := make([]bool, n)
	for start := range n {
		for i := start; !taken[i]; i = (i + step%n + n) % n {
			order, taken[i] = append(order, i), true
		}
	}
	return order
}

// maxRingColumns is how wide a table of rings gets before the next begins.
const maxRingColumns = 24

func runRings(r *runner.Runner) error {
	c, err := shared.NewGPUCopier(r)
	if err != nil {
		return err
	}
	gpus := r.Machine.NumRanks() * c.PerRank
	if err := shared.RequireTwoGPUs(r, "rings", gpus); err != nil {
		return err
	}
	size := ringSize.Or(r.Settings, gpus)
	if gpus%size != 0 {
		return ringSize.Reject(r.Settings, fmt.Sprintf("a divisor of %d, the number of GPUs", gpus))
	}
	all := shared.Map(slices.Collect(slices.Chunk(strided(gpus, shared.RingStride.Get(r.Settings)), size)), shared.RingPairs)
	pairs := slices.Concat(all...)
	c.Method.Exe, c.Method.SubExecutors = shared.GPUExecutor(r, useDMAExecutor), blocksPerTransfer.Get(r.Settings)
	if err := checkRankCrossings(r, c, pairs); err != nil {
		return err
	}
	beside, err := network.NICTransfers(r, c, pairs, c.Remote)
	if err != nil {
		return err
	}
	printTitle(r, c, "Rings", "")
	r.Printf("Running %d parallel ring(s) each of %d devices.  All numbers in GB/s:\n", len(all), size)
	e := shared.RunExchange(r, shared.TransferSet{Pairs: pairs, TransferOf: c.Copy}, beside)
	columns := make([][][]string, len(all))
	for i, ring := range all {
		columns[i] = ringColumns(c, e, i, ring, r.Machine.Notation())
	}
	for page := range slices.Chunk(columns, maxRingColumns/len(columns[0][0])) {
		r.Print(ringTable(page, size, r.Style()).String())
	}
	r.Print(e.Notes.String())
	shared.PrintBandwidth(r, "Aggregate", "CPU", e.HostTimed())
	return nil
}

// checkRankCrossings returns an error if a ring would break where it goes from one rank to another.
func checkRankCrossings(r *runner.Runner, c shared.GPUCopier, pairs []shared.Pair) error {
	for _, t := range shared.Map(pairs, c.Copy) {
		if !shared.LeavesNode(t) {
			continue
		}
		if refusal := shared.Refusal(r, t); refusal != nil {
			advice := "nicrings goes by the network"
			if size := c.PerRank * ranksPerPodBlock(r); size > 1 {
				advice += fmt.Sprintf(", and with %s=%d and %s=1 no ring leaves its machine or pod", ringSize.Name, size, shared.RingStride.Name)
			}
			return fmt.Errorf("a ring needs %s, but %s. %s", r.Machine.Notation().Transfer(t), refusal.Reason, advice)
		}
	}
	return nil
}

// ranksPerPodBlock returns the length of the longest equal runs of ranks that each lie in one pod.
func ranksPerPodBlock(r *runner.Runner) int {
	all := shared.RankTopologies(r)
	fits := func(size int) bool {
		for rank, m := range all {
			if m.Pod == "" || m.Pod != all[rank-rank%size].Pod {
				return false
			}
		}
		return true
	}
	for size := len(all) - 1; size > 1; size-- {
		if len(all)%size == 0 && fits(size) {
			return size
		}
	}
	return 1
}

// ringHeadings counts the rows above the senders.
const ringHeadings = 2

// ringColumns returns the rows of one ring: each sender with its rate, and with its NIC's if that has one.
func ringColumns(c shared.GPUCopier, e *shared.Exchange, number int, ring []shared.Pair, notation transfer.Notation) [][]string {
	rows := [][]string{{fmt.Sprintf("Ring%02d", number)}, {"Device"}}
	for _, p := range ring {
		sender := fmt.Sprint(p.From)
		if at := c.Memory(p.From); notation == transfer.SeveralRanks {
			sender = fmt.Sprintf("R%02d:%d", at.Rank, at.Index)
		}
		rows = append(rows, []string{sender})
	}
	rows = append(rows, []string{"MIN"}, []string{"AVG"}, []string{"MAX"}, []string{"SUM"})
	add := func(executor string, records, counted []result.Transfer) {
		cells, stats := []string{rows[0][0], executor + " BW"}, shared.RateStats(counted)
		for _, t := range records {
			cells = append(cells, result.Cell("%.2f", t.GBps, t))
		}
		for _, rate := range []result.Number{stats.Min, stats.Mean, stats.Max, shared.TotalRate(counted)} {
			cells = append(cells, result.Cell("%.2f", rate, counted...))
		}
		for i, cell := range cells {
			rows[i] = append(rows[i], cell)
		}
	}
	add(c.Method.ExecutorName(), shared.Map(ring, func(p shared.Pair) result.Transfer { return e.Records[p] }), e.Counted(ring...))
	if len(e.NICRecords) > 0 {
		records := shared.Map(ring, func(p shared.Pair) result.Transfer { return e.NICRecords[p.From] })
		add("NIC", records, shared.Unskipped(records...))
	}
	return rows
}

// ringTable puts the columns of some rings side by side.
func ringTable(columns [][][]string, size int, style text.Style) *text.Table {
	table := &text.Table{Borders: style.Borders}
	for i, column := range columns {
		table.Groups = append(table.Groups, i*len(column[0]))
	}
	for i := range columns[0] {
		if slices.Contains([]int{0, ringHeadings, ringHeadings + size, len(columns[0]) - 1}, i) {
			table.Rule()
		}
		var row []string
		for _, column := range columns {
			row = append(row, column[i]...)
		}
		table.Row(row...)
	}
	table.Rule()
	return table
}
