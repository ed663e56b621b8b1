package health

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/internal/partition"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

// A Cluster gathers the results of the checks of each rank, and of the checks between ranks.
// With one rank there are none of those.
type Cluster struct {
	nodes []*Node
	level Level
	// network is the executor that checks the network: transfer.NIC or transfer.TCP.
	network transfer.ExeKind
	// meshes are in the order in which they run.
	meshes []*mesh
	// inventory is what the ranks' hardware shows before anything runs.
	inventory Diagnosis
}

// NewCluster plans the checks, from the telemetry and the site of each rank. The network is checked by the executor given.
func NewCluster(machine transfer.Topology, before [][]telemetry.GPU, sites []Site, network transfer.ExeKind, level Level) *Cluster {
	c := &Cluster{level: level, network: network}
	for rank := range machine.NumRanks() {
		n := newNode(*machine.Rank(rank), before[rank], sites[rank], level)
		n.rank, n.notation = rank, machine.Notation()
		c.nodes = append(c.nodes, n)
	}
	if len(c.nodes) == 1 {
		return c
	}
	all := &siblingRates{nodes: c.nodes}
	for _, n := range c.nodes {
		n.siblingRates = all
	}
	for _, sameModel := range c.models() {
		c.countGPUs(sameModel)
	}
	for _, check := range Checks {
		if between, ok := check.(networkCheck); ok {
			c.meshes = append(c.meshes, between.connect(c))
		}
	}
	return c
}

// models groups the ranks by their GPUs. Those with none go with the commonest, which they may have lost.
func (c *Cluster) models() (models [][]*Node) {
	models = partition.ByKey(c.nodes, (*Node).model)
	var bare []*Node
	if i := slices.IndexFunc(models, func(nodes []*Node) bool { return nodes[0].model() == "" }); i >= 0 && len(models) > 1 {
		bare = models[i]
		models = slices.Delete(models, i, i+1)
	}
	slices.SortFunc(models, func(a, b []*Node) int { return cmp.Or(len(b)-len(a), cmp.Compare(a[0].model(), b[0].model())) })
	models[0] = append(models[0], bare...)
	return models
}

func (n *Node) model() string {
	if len(n.Machine.GPUs) == 0 {
		return ""
	}
	return n.Machine.GPUs[0].Name
}

// host is the same for ranks that share a machine.
func (n *Node) host() string { return cmp.Or(n.Machine.Boot, n.Machine.Host, n.location().String()) }

// usualAndBest returns the item with the most that at least half of them have, and that with the most of all.
// Less than the usual is a fault. Where only a few have more, there is no telling who is right.
func usualAndBest[T any, N cmp.Ordered](items []T, has func(T) N) (usual, best T) {
	sorted := slices.SortedStableFunc(slices.Values(items), func(a, b T) int { return cmp.Compare(has(b), has(a)) })
	return sorted[(len(sorted)-1)/2], sorted[0]
}

func (c *Cluster) gap(format string, args ...any) {
	c.inventory.gaps = append(c.inventory.gaps, fmt.Sprintf(format, args...))
}

// KnownGaps are the gaps that are known before anything runs.
func (c *Cluster) KnownGaps() []string { return c.inventory.gaps }

// Update takes newer telemetry of each rank.
func (c *Cluster) Update(now [][]telemetry.GPU) {
	for rank, n := range c.nodes {
		n.Update(now[rank])
	}
}

// Phases returns the stages of all nodes together, and then what runs between ranks.
func (c *Cluster) Phases() (phases []Phase) {
	for i := range c.nodes[0].stages {
		phases = append(phases, Phase{
			Plan:     func() [][]Task { return c.merge(func(n *Node) []Batch { return n.stages[i] }) },
			Suspects: func() [][]Task { return c.merge(func(n *Node) []Batch { return n.Suspects(n.stages[i]) }) },
		})
	}
	for _, m := range c.meshes {
		phases = append(phases, Phase{m.plan, m.suspects})
	}
	return phases
}

// merge joins the batches of one class on different hosts, so that more ranks take no longer. Those of one host take turns.
func (c *Cluster) merge(batchesOf func(*Node) []Batch) (merged [][]Task) {
	type turn struct {
		class Measurement
		host  string
	}
	taken, places := map[turn]int{}, map[Measurement][]int{}
	for _, n := range c.nodes {
		for _, batch := range batchesOf(n) {
			tasks := n.tasks(batch)
			t := turn{tasks[0].Class(), n.host()}
			if taken[t] == len(places[t.class]) {
				places[t.class], merged = append(places[t.class], len(merged)), append(merged, nil)
			}
			place := places[t.class][taken[t]]
			merged[place] = append(merged[place], tasks...)
			taken[t]++
		}
	}
	return merged
}

// NotInBaseline names the first measurement within a rank that the baseline lacks.
// A gemm needs none, since what will compute it is not yet known.
func (c *Cluster) NotInBaseline() string {
	for _, n := range c.nodes {
		if len(n.site.BaselinePCI) != len(n.Machine.GPUs) {
			continue
		}
		for _, measurement := range slices.Concat(slices.Concat(n.stages...)...) {
			if name := n.name(measurement); n.site.Baseline[name] <= 0 && measurement.Kind != Gemm {
				return name
			}
		}
	}
	return ""
}

// Tasks lists those that have been recorded, rank by rank, and then those between ranks.
func (c *Cluster) Tasks() (tasks []Task) {
	for _, n := range c.nodes {
		tasks = append(tasks, n.tasks(n.measurements)...)
	}
	for _, m := range c.meshes {
		for _, h := range m.hops {
			if h.recorded() {
				tasks = append(tasks, h)
			}
		}
	}
	return tasks
}

// Diagnose names the fewest parts that explain all that went wrong. It leaves to
// the caller the ranks that were lost, and the transfers that waited for them.
func (c *Cluster) Diagnose(lost func(rank int) bool) *Diagnosis {
	d, known := &Diagnosis{gaps: c.inventory.gaps}, knownFaults{lost: lost}
	for _, n := range c.nodes {
		own := n.diagnose()
		own.Findings = slices.DeleteFunc(own.Findings, func(f Finding) bool { return f.Kind == result.KindStuck && lost(n.rank) })
		for _, f := range own.Findings {
			d.Add(n.withDetails(f))
		}
		known.nodes = append(known.nodes, own.Findings)
		d.Warnings, d.skipped = append(d.Warnings, own.Warnings...), append(d.skipped, own.skipped...)
	}
	d.Add(c.inventory.Findings...)
	for _, m := range c.meshes {
		m.diagnose(known, d)
		m.warn(d)
	}
	d.Warnings = append(d.Warnings, c.inventory.Warnings...)
	return d
}

// Coverage says how much of the network was planned for, or returns "" if none was.
func (c *Cluster) Coverage() string {
	if len(c.meshes) == 0 || c.meshes[0].pairs == 0 {
		return ""
	}
	all := len(c.nodes) * (len(c.nodes) - 1) / 2
	text := fmt.Sprintf("Network: %d of %s of ranks, each adapter only with that of its rail on the other rank", c.meshes[0].pairs, plural.Count(all, "pair"))
	if c.meshes[0].partial {
		text += "; a fault of another pair needs --level acceptance"
	}
	return text
}
