package sweep

import (
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var sweepDirection = settings.Setting[int]{
	Name: "SWEEP_DIR", Type: settings.OneOf(0, 1), Default: "0",
	Help: "The destination is on the peer (0), or the source is (1)",
}

// OneToAll is the preset one2all.
func OneToAll() command.Command {
	executors := executorKinds.WithDefault("G")
	executors.Type = letters("GDBT")
	return command.Command{
		Name: "one2all", Summary: "Copy between one GPU and every set of its peers",
		Example: "one2all 64M --sweep-exe GD --sweep-max 2", Title: "One-To-All",
		Settings: append(fanOutSettings("4"), sweepDirection, sourceKinds.WithDefault("G"), executors, destinationKinds.WithDefault("G")),
		Run:      runOneToAll,
	}
}

// A transferKinds is the letters of one table's transfers.
type transferKinds struct{ src, exe, dst byte }

func (s transferKinds) at(src, exe, dst int) transfer.Transfer {
	return transfer.Transfer{Src: endAt(s.src, src), Exe: transfer.Exe{Kind: transfer.ExeKind(s.exe), Index: exe}, Dst: endAt(s.dst, dst)}
}

func runOneToAll(r *runner.Runner) error {
	var tables []transferKinds
	for _, src := range []byte(sourceKinds.Get(r.Settings)) {
		for _, exe := range []byte(executorKinds.Get(r.Settings)) {
			for _, dst := range []byte(destinationKinds.Get(r.Settings)) {
				s := transferKinds{src, exe, dst}
				wanted := suitsExecutor(s.at(0, 0, 0))
				if exe == byte(transfer.Kernel) {
					s.exe = byte(shared.GPUExecutor(r))
				}
				if wanted && !slices.Contains(tables, s) {
					tables = append(tables, s)
				}
			}
		}
	}
	if len(tables) == 0 {
		return fmt.Errorf("%s, %s and %s make no transfer: it needs an end that is not N, and only executor G takes N at all",
			sourceKinds.Name, executorKinds.Name, destinationKinds.Name)
	}
	f, err := newFanOut(r, "one2all", len(tables))
	if err != nil {
		return err
	}
	for _, s := range tables {
		if !r.Stopped() {
			f.kindsTable(s, sweepDirection.Get(r.Settings) == 1)
		}
	}
	return nil
}

// kindsTable runs the table of one combination of kinds. Inward puts the source on the peer, not the destination.
func (f fanOut) kindsTable(s transferKinds, inward bool) {
	root := fmt.Sprint(f.root)
	src, dst, onPeer := endName(s.src, root), endName(s.dst, "*"), s.dst
	if inward {
		src, dst, onPeer = endName(s.src, "*"), endName(s.dst, root), s.src
	}
	name := fmt.Sprintf("%s -> %c%d -> %s", src, s.exe, f.root, dst)
	f.Printf("Executing (%s)\n", name)
	if transfer.MemKind(onPeer).OnHost() || onPeer == byte(transfer.Managed) {
		f.Warn(fmt.Sprintf("no data of (%s) crosses a link between GPUs, so its columns only tell the transfers apart", name))
	}
	f.table(name, func(peer int) transfer.Transfer {
		if inward {
			return s.at(peer, f.root, f.root)
		}
		return s.at(f.root, f.root, peer)
	})
}

func endName(letter byte, index string) string {
	if letter == nullLetter {
		return string(letter)
	}
	return string(letter) + index
}
