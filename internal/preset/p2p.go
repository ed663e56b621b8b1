package preset

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var p2pMode = settings.Setting[int]{
	Name: "P2P_MODE", Type: settings.Int(0, 2), Default: "0",
	Help: "Both tables (0), unidirectional (1) or bidirectional (2)",
}

func p2p() Preset { return peerPreset("p2p", "Copy between every pair of NUMA nodes and GPUs") }

func p2pRemoteRead() Preset {
	return peerPreset("p2p_rr", "p2p, with the destination executing", remoteRead.Fixed("1"))
}

func g2g() Preset { return peerPreset("g2g", "p2p, between GPUs only", numNodes.Fixed("0")) }

func g2gRemoteRead() Preset {
	return peerPreset("g2g_rr", "g2g, with the destination executing", numNodes.Fixed("0"), remoteRead.Fixed("1"))
}

func peerPreset(name, summary string, fixed ...settings.Any) Preset {
	return Preset{
		Name: name, Summary: summary, Example: name + " 64M --use-gpu-dma", Title: "P2P",
		Settings: append([]settings.Any{
			p2pMode, numNodes, numGPUs, cpuSubExecutors, gpuSubExecutors,
			useGPUDMA, remoteRead, hostMemType, gpuMemType, fineGrain,
		}, fixed...),
		Arguments: []settings.Any{gpuSubExecutors},
		OwnCSV:    true, Columns: []string{"SRC", "DST", "Direction", "ReadMode", "BW(GB/s)", "Bytes", "Remarks"},
		Run: runPeers,
	}
}

// peers is one run of a p2p preset.
type peers struct {
	*runner.Runner
	matrix text.Matrix
	remote bool
	// host and gpu are what a transfer uses on each kind of device.
	host, gpu side
}

type side struct {
	mem          transfer.MemKind
	exe          transfer.ExeKind
	subExecutors int
}

func runPeers(r *runner.Runner) error {
	list, err := devices(r)
	switch {
	case err != nil:
		return err
	case len(list) == 0:
		return noneToTest(r, "device")
	}
	p := peers{
		Runner: r, matrix: list, remote: remoteRead.Get(r.Settings),
		host: side{memKind(r, hostMemType, hostKinds), transfer.CPU, cpuThreads(r)},
		gpu:  peerSide(r),
	}
	tables := directions(r)
	r.Expect(len(tables) * len(list) * len(list))
	if len(r.Machine.GPUs) == 0 {
		r.Printf("GPUs are left out: %s\n", r.Machine.NoGPU)
	}
	r.Printf("Bytes Per Direction %d\n", r.Options.Bytes)
	for _, table := range tables {
		p.table(table)
	}
	return nil
}

// peerSide returns what a GPU uses for a copy that has the machine to itself.
func peerSide(r *runner.Runner) side {
	s := side{memKind(r, gpuMemType, gpuKinds), gpuExecutor(r, useGPUDMA), 1}
	if s.exe == transfer.Kernel && len(r.Machine.GPUs) > 0 {
		s.subExecutors = r.Machine.GPUs[0].SMs
	}
	s.subExecutors = gpuSubExecutors.Or(r.Settings, s.subExecutors)
	return s
}

// directions returns the tables that p2pMode asks for.
func directions(r *runner.Runner) []direction {
	return [][]direction{{oneWay, bothWays}, {oneWay}, {bothWays}}[p2pMode.Get(r.Settings)]
}

func (p peers) side(d result.Device) side {
	if d.GPU {
		return p.gpu
	}
	return p.host
}

// readsRemotely reports whether the destination executes a copy. A CPU cannot
// reach device memory, so between a node and a GPU it is always the GPU that does.
func (p peers) readsRemotely(from, to result.Device) bool {
	if from.GPU != to.GPU {
		return to.GPU
	}
	return p.remote
}

func (p peers) copy(from, to result.Device) transfer.Transfer {
	by := from
	if p.readsRemotely(from, to) {
		by = to
	}
	return transfer.Transfer{
		Src:          []transfer.Mem{{Kind: p.side(from).mem, Index: from.Index}},
		Exe:          transfer.Exe{Kind: p.side(by).exe, Index: by.Index},
		Dst:          []transfer.Mem{{Kind: p.side(to).mem, Index: to.Index}},
		SubExecutors: p.side(by).subExecutors,
	}
}

// A direction is one of the two tables.
type direction struct {
	name, title, short string
	// arrows label the rows of a source: one for each transfer of a cell.
	arrows []string
}

var (
	oneWay   = direction{"unidirectional", "Unidirectional", "UniDir", []string{" ->"}}
	bothWays = direction{"bidirectional", "Bidirectional", "BiDir", []string{" ->", "<- "}}
)

const oneDirectionOnly = "a device has only one direction to itself"

// cell runs the test of one cell and writes its CSV row.
func (p peers) cell(d direction, from, to result.Device, notes *text.Footnotes) []result.Transfer {
	c := runner.Case{Labels: map[string]string{"table": d.name, "row": from.String(), "column": to.String()}}
	c.Test.Transfers = []transfer.Transfer{p.copy(from, to), p.copy(to, from)}[:len(d.arrows)]
	c.Skip = unreadLink(p.Runner, c.Test)
	expected := len(d.arrows) > 1 && from == to
	if expected {
		c.Skip = oneDirectionOnly
	}
	test := p.Run(c)
	if !expected {
		notes.Add(test)
	}
	ends := []result.Device{from, to}
	for i, t := range test.Transfers {
		if t.Status == result.OK && p.readsRemotely(ends[i], ends[1-i]) != p.remote {
			notes.Note("executed by the GPU end, because a CPU cannot reach GPU memory", t)
		}
		if t.Staged {
			p.Warn("copies between GPUs without peer access are staged through the host")
		}
	}
	mode := "Local"
	if p.readsRemotely(from, to) {
		mode = "Remote"
	}
	p.Rows([]string{from.Name(), to.Name(), d.name, mode, total(test.Transfers).Cell("%.2f"), fmt.Sprint(p.Options.Bytes), result.Remarks(test.Transfers...)})
	return test.Transfers
}

// table runs one table, and prints each row as it finishes.
func (p peers) table(d direction) {
	p.heading(d)
	var notes text.Footnotes
	counted := map[[2]bool][]result.Transfer{}
	for i, from := range p.matrix {
		cells := make([][]result.Transfer, len(p.matrix))
		for j, to := range p.matrix {
			cells[j] = p.cell(d, from, to, &notes)
			for _, t := range cells[j] {
				// A failed transfer counts, so that the average is not given.
				if kinds := [2]bool{from.GPU, to.GPU}; from != to && (t.Status == result.Failed || t.Status == result.OK && !t.Migrated) {
					counted[kinds] = append(counted[kinds], t)
				}
			}
		}
		if i > 0 && (len(d.arrows) > 1 || from.GPU != p.matrix[i-1].GPU) {
			p.Print("\n")
		}
		p.rows(d, from, cells)
	}
	p.Printf("%35s%10s%10s%10s\nAverages (During %6s):", "CPU->CPU", "CPU->GPU", "GPU->CPU", "GPU->GPU", d.short)
	for _, kinds := range [][2]bool{{false, false}, {false, true}, {true, false}, {true, true}} {
		p.Printf(" %9s", rateStats(counted[kinds]).Mean.Text("%.2f"))
	}
	p.Printf("\n%s\n", &notes)
}

// heading is the line above a table.
func (d direction) heading(gpu side, remote bool) string {
	mode := "Local read / Remote write"
	if remote {
		mode = "Remote read / Local write"
	}
	return fmt.Sprintf("%s copy peak bandwidth GB/s [%s] (GPU-Executor: %s)\n", d.title, mode, gpu.executorName())
}

func (p peers) heading(d direction) {
	corner := `SRC+EXE\DST`
	if p.remote {
		corner = `SRC\EXE+DST`
	}
	if len(d.arrows) > 1 {
		corner = `SRC\DST`
	}
	p.Print(d.heading(p.gpu, p.remote) + p.matrix.Header(corner))
}

func (p peers) rows(d direction, from result.Device, cells [][]result.Transfer) {
	for i, arrow := range d.arrows {
		p.Print(p.matrix.Rates(from.Name(), arrow, p.Style(), func(column int) result.Transfer { return cells[column][i] }))
	}
	if len(d.arrows) > 1 {
		p.Print(p.matrix.Row(from.Name()+" <->", func(column int) string {
			return result.Cell("%.2f", total(cells[column]), cells[column]...)
		}))
	}
}
