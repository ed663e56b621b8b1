package sweep

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// RemoteWrite is the preset rwrite.
func RemoteWrite() command.Command {
	peersRead := shared.RemoteRead.WithHelp("The peers read from the GPU, instead of it writing to them")
	return rootPreset("rwrite", "Write from one GPU to every set of its peers", "4", peersRead,
		func(r *runner.Runner, mem byte, root, peer int) transfer.Transfer {
			if shared.RemoteRead.Get(r.Settings) {
				return transferKinds{mem, byte(shared.GPUExecutor(r)), nullLetter}.at(root, peer, 0)
			}
			return transferKinds{nullLetter, byte(shared.GPUExecutor(r)), mem}.at(0, root, peer)
		})
}

// ParallelCopy is the preset pcopy.
func ParallelCopy() command.Command {
	return rootPreset("pcopy", "Copy from one GPU to every set of its peers", "8", shared.UseGPUDMA,
		func(r *runner.Runner, mem byte, root, peer int) transfer.Transfer {
			return transferKinds{mem, byte(shared.GPUExecutor(r, shared.UseGPUDMA)), mem}.at(root, root, peer)
		})
}

// rootPreset is a fan-out with one table for each size. Variant is the setting that
// changes its transfers, and mem the letter of their memory.
func rootPreset(name, summary, blocks string, variant settings.Any, transferFor func(r *runner.Runner, mem byte, root, peer int) transfer.Transfer) command.Command {
	return command.Command{
		Name: name, Summary: summary, Example: name + " 64M 16 0 1 2", Title: name,
		Settings:  append(fanOutSettings(blocks), variant, shared.GPUMemType, shared.FineGrain),
		Arguments: []settings.Any{shared.GPUSubExecutors, shared.ExecutingGPU, minTransfers, maxTransfers},
		Sweeps:    true,
		Run: func(r *runner.Runner) error {
			f, err := newFanOut(r, name, r.Settings.Sizes().Count())
			if err != nil {
				return err
			}
			mem := byte(shared.MemKind(r, shared.GPUMemType, shared.GPUKinds))
			forPeer := func(peer int) transfer.Transfer { return transferFor(r, mem, f.root, peer) }
			first := forPeer(f.peers[0])
			verb, means := activity(first, r.Options.WriteOnly), fmt.Sprint(shared.GPUSubExecutors.Get(r.Settings), " CUs")
			if first.Exe.Kind == transfer.CopyEngine {
				means = "DMA"
			}
			for r.Options.Bytes = range shared.UntilStopped(r, r.Settings.Sizes().All()) {
				r.Printf("Bytes to %s: %d from GPU %d using %s [Sweeping %d to %d parallel transfers]\n",
					verb, r.Options.Bytes, f.root, means, f.fewest, f.most)
				f.table(verb, forPeer)
			}
			return nil
		},
	}
}

func activity(t transfer.Transfer, writeOnly bool) string {
	switch {
	case len(t.Dst) == 0:
		return "read"
	case len(t.Src) == 0 || writeOnly:
		return "write"
	}
	return "copy"
}
