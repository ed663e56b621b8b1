package preset

import (
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var (
	ringSize = settings.Setting[int]{
		Name: "RING_SIZE", Type: settings.Int(2, settings.Unbounded), Unset: "all",
		Help:   "GPUs in each ring",
		Detail: "It must divide the number of GPUs.",
	}
	ringStride = settings.Setting[int]{
		Name: "STRIDE", Type: settings.Int(-settings.Unbounded, settings.Unbounded), Default: "1",
		Help:   "Step by which the GPUs are ordered",
		Detail: "With 8 GPUs, 2 gives 0 2 4 6 1 3 5 7.",
	}
)

func rings() Preset {
	return Preset{
		Name: "rings", Summary: "Copy from each GPU to the next in its ring, all at once",
		Example: "rings 64M --ring-size 4 --stride 2", Title: "Rings", SpansRanks: true,
		Settings: []settings.Any{
			ringSize, ringStride, blocksPerTransfer, memType, fineGrain, numGPUs,
			useDMAExecutor, remoteRead, showDetails, queuePairs, readSources,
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
	c, err := newGPUCopier(r)
	if err != nil {
		return err
	}
	gpus := r.Machine.NumRanks() * c.perRank
	if err := twoGPUs(r, "rings", gpus); err != nil {
		return err
	}
	size := ringSize.Or(r.Settings, gpus)
	if gpus%size != 0 {
		return ringSize.Reject(r.Settings, fmt.Sprintf("a divisor of %d, the number of GPUs", gpus))
	}
	all := mapped(slices.Collect(slices.Chunk(strided(gpus, ringStride.Get(r.Settings)), size)), around)
	pairs := slices.Concat(all...)
	c.exe, c.subExecutors = gpuExecutor(r, useDMAExecutor), blocksPerTransfer.Get(r.Settings)
	if err := c.crossesRanks(r, pairs); err != nil {
		return err
	}
	beside, err := c.byNIC(r, pairs, c.remote)
	if err != nil {
		return err
	}
	c.introduce(r, "Rings", "")
	r.Printf("Running %d parallel ring(s) each of %d devices.  All numbers in GB/s:\n", len(all), size)
	e := runExchange(r, lane{pairs, c.copy}, beside)
	columns := make([][][]string, len(all))
	for i, ring := range all {
		columns[i] = c.ringColumns(e, i, ring, r.Machine.Notation())
	}
	for page := range slices.Chunk(columns, maxRingColumns/len(columns[0][0])) {
		r.Print(ringTable(page, size, r.Style()).String())
	}
	r.Print(e.notes.String())
	printBandwidth(r, "Aggregate", "CPU", e.hostTimed())
	return nil
}

// crossesRanks returns an error if a ring would break where it goes from one rank to another.
func (c gpuCopier) crossesRanks(r *runner.Runner, pairs []pair) error {
	for _, t := range mapped(pairs, c.copy) {
		if !leavesNode(t) {
			continue
		}
		if refusal := refusalOf(r, t); refusal != nil {
			advice := "nicrings goes by the network"
			if size := c.perRank * ranksInStep(r); size > 1 {
				advice += fmt.Sprintf(", and with %s=%d and %s=1 no ring leaves its machine or pod", ringSize.Name, size, ringStride.Name)
			}
			return fmt.Errorf("a ring needs %s, but %s. %s", r.Machine.Notation().Transfer(t), refusal.Reason, advice)
		}
	}
	return nil
}

// ranksInStep returns the length of the longest equal runs of ranks that each lie in one pod.
func ranksInStep(r *runner.Runner) int {
	all := machines(r)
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
func (c gpuCopier) ringColumns(e *exchange, number int, ring []pair, notation transfer.Notation) [][]string {
	rows := [][]string{{fmt.Sprintf("Ring%02d", number)}, {"Device"}}
	for _, p := range ring {
		sender := fmt.Sprint(p.from)
		if at := c.place(p.from); notation == transfer.SeveralRanks {
			sender = fmt.Sprintf("R%02d:%d", at.Rank, at.Index)
		}
		rows = append(rows, []string{sender})
	}
	rows = append(rows, []string{"MIN"}, []string{"AVG"}, []string{"MAX"}, []string{"SUM"})
	add := func(executor string, records, counted []result.Transfer) {
		cells, stats := []string{rows[0][0], executor + " BW"}, rateStats(counted)
		for _, t := range records {
			cells = append(cells, result.Cell("%.2f", t.GBps, t))
		}
		for _, rate := range []result.Figure{stats.Min, stats.Mean, stats.Max, total(counted)} {
			cells = append(cells, result.Cell("%.2f", rate, counted...))
		}
		for i, cell := range cells {
			rows[i] = append(rows[i], cell)
		}
	}
	add(c.executorName(), mapped(ring, func(p pair) result.Transfer { return e.cells[p] }), e.counted(ring...))
	if len(e.beside) > 0 {
		records := mapped(ring, func(p pair) result.Transfer { return e.beside[p.from] })
		add("NIC", records, unskipped(records...))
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
