package network

import (
	"slices"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var parallelRanks = settings.Setting[int]{
	Name: "PARALLEL_LVL", Type: settings.Int(0, 1), Unset: "1 on separate machines",
	Help:   "One pair of GPUs at a time (0), or one for each of disjoint pairs of ranks (1)",
	Detail: "Unset, it is 0 if some ranks share a machine, since they may share its GPUs too.",
}

// PodP2P is the preset podp2p.
func PodP2P() command.Command {
	return command.Command{
		Name: "podp2p", Summary: "Copy between every pair of GPUs in an NVLink domain",
		Example: "podp2p 64M --p2p-mode 1", Title: "P2P", SpansRanks: true,
		Settings: []settings.Any{
			shared.P2PMode, parallelRanks, outputFormat, shared.NumGPUs, shared.GPUSubExecutors,
			shared.UseGPUDMA, shared.RemoteRead, shared.GPUMemType, shared.FineGrain, shared.ReadSources,
		},
		OwnCSV: true, Columns: append(pairwiseColumns("MEM"), pairwiseFigures...),
		Run: runPodPeers,
	}
}

// podRounds returns the rounds of a table over the GPUs of so many ranks. Both ways, a round
// has both directions of its pairs, so each pair comes once.
func podRounds(ranks, perRank int, together bool, d shared.Direction) [][]shared.Pair {
	rounds := endpointRounds(rankRounds(ranks, together), slices.Collect(slices.Chunk(shared.AllPairs(shared.UpTo(perRank), true), 1)), perRank)
	if len(d.Arrows) == 1 {
		return rounds
	}
	rounds = slices.DeleteFunc(rounds, func(round []shared.Pair) bool { return round[0].From >= round[0].To })
	return shared.Map(rounds, func(round []shared.Pair) []shared.Pair {
		return append(round, shared.Map(round, func(p shared.Pair) shared.Pair { return shared.Pair{From: p.To, To: p.From} })...)
	})
}

func runPodPeers(r *runner.Runner) error {
	perRank, err := shared.GPUsPerRank(r)
	if err != nil {
		return err
	}
	all, err := shared.GPUsByPod(r, perRank)
	if err != nil {
		return err
	}
	c := shared.GPUCopier{Method: shared.PeerCopyMethod(r), Remote: shared.RemoteRead.Get(r.Settings), PerRank: perRank}
	level := 1
	if shared.RanksShareMachine(r) {
		level = 0
	}
	together := parallelRanks.Or(r.Settings, level) == 1
	var tables []func()
	for _, gpus := range all {
		endpoints := shared.Map(gpus, c.Endpoint)
		for _, d := range shared.Directions(r) {
			rounds := podRounds(len(gpus)/perRank, perRank, together, d)
			r.Expect(len(rounds))
			tables = append(tables, func() {
				r.Print(d.Heading(c.Method, c.Remote))
				w := newPairwise(r, endpoints, endpoints, d, func(p shared.Pair) transfer.Transfer { return c.Copy(shared.Pair{From: gpus[p.From], To: gpus[p.To]}) })
				w.labels = map[string]string{"table": d.Name}
				for _, round := range rounds {
					w.run(round, 1)
				}
				if len(d.Arrows) > 1 {
					shared.SkipDiagonal(r, len(gpus), shared.OneDirectionOnly, w.transferOf)
				}
				r.Printf("%s%s\n", w.table(c.Remote), &w.notes)
			})
		}
	}
	r.Printf("Bytes Per Direction %d\n", r.Options.Bytes)
	for _, table := range tables {
		table()
	}
	return nil
}
