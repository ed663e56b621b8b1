package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/transfer"
)

// A Cluster gathers the results of an exam for each rank, and of the checks between ranks.
// With one rank there are none of those.
type Cluster struct {
	exams []*Exam
	level Level
	// meshes are in the order in which they run.
	meshes []*mesh
	// stock is what the ranks' hardware shows before anything runs.
	stock    Diagnosis
	warnings []string
}

// A Diagnosis is what the checks found.
type Diagnosis struct {
	Findings []Finding
	// Gaps say what should have been checked and was not, beyond what the findings explain.
	Gaps []string
}

// NewCluster begins the exams, from the vitals and the site of each rank. The network is
// checked by the executor given, which is transfer.NIC or transfer.TCP.
func NewCluster(machine transfer.Topology, before [][]telemetry.GPU, sites []Site, network transfer.ExeKind, level Level) *Cluster {
	c := &Cluster{level: level}
	for rank := range machine.NumRanks() {
		e := New(*machine.Rank(rank), before[rank], sites[rank])
		e.rank, e.notation, e.computes = rank, machine.Notation(), level.Computes
		c.exams = append(c.exams, e)
	}
	if len(c.exams) == 1 {
		return c
	}
	all := &kin{exams: c.exams}
	for _, e := range c.exams {
		e.kin = all
	}
	models := c.models()
	for _, like := range models {
		c.countGPUs(like)
	}
	hosts := c.networkMesh(models, network)
	c.meshes = []*mesh{hosts, directMesh(hosts), c.podMesh()}
	return c
}

// models groups the ranks by their GPUs. Those with none go with the commonest, which they may have lost.
func (c *Cluster) models() (models [][]*Exam) {
	byName := map[string][]*Exam{}
	var bare []*Exam
	for _, e := range c.exams {
		if len(e.machine.GPUs) == 0 {
			bare = append(bare, e)
		} else {
			byName[e.model()] = append(byName[e.model()], e)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		models = append(models, byName[name])
	}
	if len(models) == 0 {
		return [][]*Exam{bare}
	}
	slices.SortStableFunc(models, func(a, b []*Exam) int { return len(b) - len(a) })
	models[0] = append(models[0], bare...)
	return models
}

func (e *Exam) model() string {
	if len(e.machine.GPUs) == 0 {
		return ""
	}
	return e.machine.GPUs[0].Name
}

func (e *Exam) rankName() string { return e.notation.Rank(e.rank) }

// host is the same for ranks that share a machine.
func (e *Exam) host() string { return cmp.Or(e.machine.Boot, e.machine.Host, e.rankName()) }

// usualAndBest returns the item with the most that at least half of them have, and that with the most of all.
// Less than the usual is a fault. Where only a few have more, there is no telling who is right.
func usualAndBest[T any, N cmp.Ordered](items []T, has func(T) N) (usual, best T) {
	sorted := slices.SortedStableFunc(slices.Values(items), func(a, b T) int { return cmp.Compare(has(b), has(a)) })
	return sorted[(len(sorted)-1)/2], sorted[0]
}

// countGPUs holds each rank to the count of its like, unless the site has declared one.
func (c *Cluster) countGPUs(like []*Exam) {
	count := func(e *Exam) int { return len(e.machine.GPUs) }
	usual, best := usualAndBest(like, count)
	switch site := usual.site; {
	case site.GPUs > 0:
	case count(best) > count(usual):
		c.gap("%s has %s, and most ranks like it have %d or fewer; --expect-gpus says how many there should be",
			best.rankName(), plural.Count(count(best), "GPU"), count(usual))
	case count(best) == 0 && !site.NoGPUs:
		c.gap("no rank has a GPU to check: %s; --expect-gpus 0 declares a cluster without GPUs", usual.machine.NoGPU)
	}
	var addresses []string
	for _, gpu := range usual.machine.GPUs {
		addresses = append(addresses, gpu.PCI)
	}
	for _, e := range like {
		e.usualPCI, e.site.GPUs = addresses, cmp.Or(e.site.GPUs, count(usual))
	}
}

func (c *Cluster) gap(format string, args ...any) {
	c.stock.Gaps = append(c.stock.Gaps, fmt.Sprintf(format, args...))
}

// Obstacles are the gaps that are known before anything runs.
func (c *Cluster) Obstacles() []string { return c.stock.Gaps }

// Update takes newer vitals of each rank.
func (c *Cluster) Update(now [][]telemetry.GPU) {
	for rank, e := range c.exams {
		e.Update(now[rank])
	}
}

// Phases returns the stages of all exams together, and then what runs between ranks.
func (c *Cluster) Phases() (phases []Phase) {
	var stages [][]Stage
	for _, e := range c.exams {
		stages = append(stages, e.Stages())
	}
	for i := range stages[0] {
		phases = append(phases, Phase{
			Plan:     func() [][]Task { return c.merge(func(e *Exam) []Batch { return stages[e.rank][i] }) },
			Suspects: func() [][]Task { return c.merge(func(e *Exam) []Batch { return e.Suspects(stages[e.rank][i]) }) },
		})
	}
	for _, m := range c.meshes {
		phases = append(phases, Phase{m.plan, m.suspects})
	}
	return phases
}

// merge joins like batches of different hosts, so that more ranks take no longer. Those of one host take turns.
func (c *Cluster) merge(batchesOf func(*Exam) []Batch) (merged [][]Task) {
	type turn struct {
		like Check
		host string
	}
	taken, places := map[turn]int{}, map[Check][]int{}
	for _, e := range c.exams {
		for _, batch := range batchesOf(e) {
			tasks := e.tasks(batch)
			t := turn{tasks[0].Like(), e.host()}
			if taken[t] == len(places[t.like]) {
				places[t.like], merged = append(places[t.like], len(merged)), append(merged, nil)
			}
			place := places[t.like][taken[t]]
			merged[place] = append(merged[place], tasks...)
			taken[t]++
		}
	}
	return merged
}

// NotInBaseline names the first check within a rank that there is a baseline for, but no figure in it.
// A gemm needs none, since what will compute it is not yet known.
func (c *Cluster) NotInBaseline() string {
	for _, e := range c.exams {
		if len(e.site.BaselinePCI) != len(e.machine.GPUs) {
			continue
		}
		for _, check := range slices.Concat(slices.Concat(e.Stages()...)...) {
			if name := e.name(check); e.site.Baseline[name] <= 0 && check.Kind != Gemm {
				return name
			}
		}
	}
	return ""
}

// Tasks lists those that have been recorded, rank by rank, and then those between ranks.
func (c *Cluster) Tasks() (tasks []Task) {
	for _, e := range c.exams {
		tasks = append(tasks, e.tasks(e.checks)...)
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
func (c *Cluster) Diagnose(lost func(rank int) bool) Diagnosis {
	var (
		findings []Finding
		open     gaps
	)
	known := explanations{lost: lost}
	for _, e := range c.exams {
		own := slices.DeleteFunc(e.findings(), func(f Finding) bool { return f.Trouble == Stuck && lost(e.rank) })
		for _, f := range own {
			findings = append(findings, e.particulars(f))
		}
		known.nodes = append(known.nodes, own)
		e.gaps(&open)
	}
	findings = append(findings, c.stock.Findings...)
	for _, m := range c.meshes {
		findings = append(findings, m.diagnose(known, &open)...)
	}
	return Diagnosis{findings, slices.Concat(c.stock.Gaps, open.lines())}
}

// particulars adds to a finding within a rank what whoever acts on it needs.
func (e *Exam) particulars(f Finding) Finding {
	f.Ranks, f.Evidence = []int{e.rank}, e.Evidence(f)
	for _, gpu := range f.GPUs {
		f.Devices = append(f.Devices, e.device(gpu))
	}
	if len(f.Checks) > 0 {
		f.Worst = e.task(f.Checks[0])
		if f.Repeat = []Task{f.Worst}; f.Checks[0].Kind == Loaded {
			f.Repeat = e.tasks(e.Load(f.Checks[0].By))
		}
	}
	return f
}

func (e *Exam) device(gpu int) transfer.Mem {
	return transfer.Mem{Rank: e.rank, Kind: transfer.Device, Index: gpu}
}

// Warnings say what is worth knowing, though it decides no verdict.
func (c *Cluster) Warnings() (warnings []string) {
	for _, e := range c.exams {
		warnings = append(warnings, e.Warnings()...)
	}
	for _, m := range c.meshes {
		warnings = append(warnings, m.warnings()...)
	}
	return append(warnings, c.warnings...)
}

// Coverage says how much of the network was planned for, or returns "" if none was.
func (c *Cluster) Coverage() string {
	if len(c.meshes) == 0 || c.meshes[0].pairs == 0 {
		return ""
	}
	all := len(c.exams) * (len(c.exams) - 1) / 2
	text := fmt.Sprintf("Network: %d of %s of ranks, each adapter with its like on the other rank only", c.meshes[0].pairs, plural.Count(all, "pair"))
	if c.meshes[0].partial {
		text += "; a fault of another pair needs --level acceptance"
	}
	return text
}
