package compare

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"

	"github.com/go-transferbench/transferbench/internal/diagnose"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

// A place is the part of a machine that a measurement speaks of.
type place struct {
	area diagnose.Area
	// rank is as it is written, and so empty in a run with one.
	rank    string
	devices diagnose.Pair
	// ends take the place of both for what lies between adapters or ranks. One part alone is at both.
	ends diagnose.Ends
}

// between returns the place of two ends, in either order.
func between(area diagnose.Area, a, b string) place {
	return place{area: area, ends: diagnose.Ends{diagnose.Location(a), diagnose.Location(b)}.Ordered()}
}

func (p place) inNetwork() bool {
	return p.area == diagnose.Route || p.area == diagnose.PodLinks || p.ends[0] != ""
}

// String returns the part, such as G3 or G1-G2.
func (p place) String() string {
	name := func(i int) string {
		return cmp.Or(p.ends[i].String(), p.rank+result.Device{GPU: p.area != diagnose.HostMemory, Index: p.devices[i]}.String())
	}
	if name(0) == name(1) {
		return name(0)
	}
	return name(0) + "-" + name(1)
}

var location = regexp.MustCompile(`(R\d+)?([A-Z])(\d+)`)

// placeOf returns the place of a transfer or a ping-pong.
func placeOf(t result.Transfer) place {
	if kindOf(t.Exe.String()).Networked() {
		return between(diagnose.Route, t.SrcAdapter.String(), t.DstAdapter.String())
	}
	locations := []string{executorHome(t.Exe.String()), t.Src.String(), t.Dst.String()}
	if p := t.Pong; p != nil {
		locations = append(locations, executorHome(p.Exe.String()), p.Src.String(), p.Dst.String())
	}
	return placeOfMemory(locations)
}

// locate returns the place of some executors.
func locate(executors ...string) place {
	if len(executors) > 0 && kindOf(executors[0]).Networked() {
		return between(diagnose.Route, executors[0], executors[0])
	}
	homes := make([]string, len(executors))
	for i, exe := range executors {
		homes[i] = executorHome(exe)
	}
	return placeOfMemory(homes)
}

// executorHome returns the memory beside an executor. The letters of the two overlap.
func executorHome(exe string) string {
	if kind := kindOf(exe); kind != 0 && kind.IndexesGPU() {
		rank := result.RankPart(exe)
		return rank + string(transfer.Device) + exe[len(rank)+1:]
	}
	return exe
}

// kindOf returns 0 for what is no executor.
func kindOf(exe string) transfer.ExeKind {
	if _, rest := result.SplitRank(exe); rest != "" {
		return transfer.ExeKind(rest[0])
	}
	return 0
}

// placeOfMemory returns the place of some lists of memory, such as "G0G1". What spans more
// than one link can only be pinned on the first.
func placeOfMemory(locations []string) place {
	var gpus, nodes []int
	if len(locations) == 0 {
		return place{area: diagnose.HostMemory}
	}
	onHost, rank := false, result.RankPart(locations[0])
	at := func(area diagnose.Area, a, b int) place {
		return place{area: area, rank: rank, devices: diagnose.Pair{a, b}}
	}
	for _, list := range locations {
		for _, match := range location.FindAllStringSubmatch(list, -1) {
			if match[1] != rank {
				return between(diagnose.PodLinks, locations[0], match[1]+string(transfer.Device)+match[3])
			}
			kind := transfer.MemKind(match[2][0])
			index, _ := strconv.Atoi(match[3]) // too large a number only gives an odd name
			onHost = onHost || kind.OnHost()
			if !kind.OnHost() && !slices.Contains(gpus, index) {
				gpus = append(gpus, index)
			} else if !kind.IndexesGPU() {
				nodes = append(nodes, index)
			}
		}
	}
	switch {
	case len(gpus) == 0 && len(nodes) == 0:
		return at(diagnose.HostMemory, 0, 0)
	case len(gpus) == 0:
		return at(diagnose.HostMemory, slices.Min(nodes), slices.Max(nodes))
	case len(gpus) == 1 && onHost:
		return at(diagnose.HostLink, gpus[0], gpus[0])
	case len(gpus) == 1:
		return at(diagnose.GPUMemory, gpus[0], gpus[0])
	case len(gpus) == 2 && !onHost:
		return at(diagnose.PairLink, slices.Min(gpus), slices.Max(gpus))
	}
	return at(diagnose.WholeGPU, gpus[0], gpus[0])
}
