// Package p2p has the presets that copy between every pair of devices, one pair at a time.
package p2p

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// P2P is the preset p2p.
func P2P() command.Command { return variant("p2p", "Copy between every pair of NUMA nodes and GPUs") }

// P2PRemoteRead is the preset p2p_rr.
func P2PRemoteRead() command.Command {
	return variant("p2p_rr", "p2p, with the destination executing", shared.RemoteRead.Fixed("1"))
}

// G2G is the preset g2g.
func G2G() command.Command {
	return variant("g2g", "p2p, between GPUs only", shared.NumNodes.Fixed("0"))
}

// G2GRemoteRead is the preset g2g_rr.
func G2GRemoteRead() command.Command {
	return variant("g2g_rr", "g2g, with the destination executing", shared.NumNodes.Fixed("0"), shared.RemoteRead.Fixed("1"))
}

func variant(name, summary string, fixed ...settings.Any) command.Command {
	return command.Command{
		Name: name, Summary: summary, Example: name + " 64M --use-gpu-dma", Title: "P2P",
		Settings: append([]settings.Any{
			shared.P2PMode, shared.NumNodes, shared.NumGPUs, shared.CPUSubExecutors, shared.GPUSubExecutors,
			shared.UseGPUDMA, shared.RemoteRead, shared.HostMemType, shared.GPUMemType, shared.FineGrain,
		}, fixed...),
		Arguments: []settings.Any{shared.GPUSubExecutors},
		OwnCSV:    true, Columns: []string{"SRC", "DST", "Direction", "ReadMode", "BW(GB/s)", "Bytes", "Remarks"},
		Run: run,
	}
}

// matrixRun is one run of a p2p preset.
type matrixRun struct {
	*runner.Runner
	matrix text.Matrix
	remote bool
	// host and gpu are what a transfer uses on each kind of device.
	host, gpu shared.CopyMethod
}

func run(r *runner.Runner) error {
	list, err := shared.Devices(r)
	switch {
	case err != nil:
		return err
	case len(list) == 0:
		return shared.NoneToTest(r, "device")
	}
	p := matrixRun{
		Runner: r, matrix: list, remote: shared.RemoteRead.Get(r.Settings),
		host: shared.CopyMethod{Mem: shared.MemKind(r, shared.HostMemType, shared.HostKinds), Exe: transfer.CPU, SubExecutors: shared.CPUThreads(r)},
		gpu:  shared.PeerCopyMethod(r),
	}
	tables := shared.Directions(r)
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

func (p matrixRun) methodOf(d result.Device) shared.CopyMethod {
	if d.GPU {
		return p.gpu
	}
	return p.host
}

// readsRemotely reports whether the destination executes a copy. A CPU cannot
// reach device memory, so between a node and a GPU it is always the GPU that does.
func (p matrixRun) readsRemotely(from, to result.Device) bool {
	if from.GPU != to.GPU {
		return to.GPU
	}
	return p.remote
}

func (p matrixRun) copy(from, to result.Device) transfer.Transfer {
	by := from
	if p.readsRemotely(from, to) {
		by = to
	}
	return transfer.Transfer{
		Src:          []transfer.Mem{{Kind: p.methodOf(from).Mem, Index: from.Index}},
		Exe:          transfer.Exe{Kind: p.methodOf(by).Exe, Index: by.Index},
		Dst:          []transfer.Mem{{Kind: p.methodOf(to).Mem, Index: to.Index}},
		SubExecutors: p.methodOf(by).SubExecutors,
	}
}

// cell runs the test of one cell and writes its CSV row.
func (p matrixRun) cell(d shared.Direction, from, to result.Device, notes *text.Footnotes) []result.Transfer {
	c := runner.Case{Labels: map[string]string{"table": d.Name, "row": from.String(), "column": to.String()}}
	c.Test.Transfers = []transfer.Transfer{p.copy(from, to), p.copy(to, from)}[:len(d.Arrows)]
	c.Skip = shared.IdleLinkReason(p.Runner, c.Test)
	expected := len(d.Arrows) > 1 && from == to
	if expected {
		c.Skip = shared.OneDirectionOnly
	}
	test := p.Run(c)
	if !expected {
		notes.Add(test)
	}
	ends := []result.Device{from, to}
	for i, t := range test.Transfers {
		if t.Status == result.OK && p.readsRemotely(ends[i], ends[1-i]) != p.remote {
			notes.Note("executed by the GPU end, because a CPU cannot reach GPU memory", t.Route())
		}
		if t.Staged {
			p.Warn("copies between GPUs without peer access are staged through the host")
		}
	}
	mode := "Local"
	if p.readsRemotely(from, to) {
		mode = "Remote"
	}
	p.Rows([]string{from.Name(), to.Name(), d.Name, mode, shared.TotalRate(test.Transfers).Cell("%.2f"), fmt.Sprint(p.Options.Bytes), result.Remarks(test.Transfers...)})
	return test.Transfers
}

// table runs one table, and prints each row as it finishes.
func (p matrixRun) table(d shared.Direction) {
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
		if i > 0 && (len(d.Arrows) > 1 || from.GPU != p.matrix[i-1].GPU) {
			p.Print("\n")
		}
		p.rows(d, from, cells)
	}
	p.Printf("%35s%10s%10s%10s\nAverages (During %6s):", "CPU->CPU", "CPU->GPU", "GPU->CPU", "GPU->GPU", d.Short)
	for _, kinds := range [][2]bool{{false, false}, {false, true}, {true, false}, {true, true}} {
		p.Printf(" %9s", shared.RateStats(counted[kinds]).Mean.Text("%.2f"))
	}
	p.Printf("\n%s\n", &notes)
}

func (p matrixRun) heading(d shared.Direction) {
	corner := `SRC+EXE\DST`
	if p.remote {
		corner = `SRC\EXE+DST`
	}
	if len(d.Arrows) > 1 {
		corner = `SRC\DST`
	}
	p.Print(d.Heading(p.gpu, p.remote) + p.matrix.Header(corner))
}

func (p matrixRun) rows(d shared.Direction, from result.Device, cells [][]result.Transfer) {
	for i, arrow := range d.Arrows {
		p.Print(p.matrix.Rates(from.Name(), arrow, p.Style(), func(column int) result.Transfer { return cells[column][i] }))
	}
	if len(d.Arrows) > 1 {
		p.Print(p.matrix.Row(from.Name()+" <->", func(column int) string {
			return result.Cell("%.2f", shared.TotalRate(cells[column]), cells[column]...)
		}))
	}
}
