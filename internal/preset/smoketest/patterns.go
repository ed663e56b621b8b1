package smoketest

import (
	"fmt"
	"strings"

	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// A pattern is a row of smoketest. Pattern i is test i + 1 by the copy
// engine, and test i + 1 + len(patterns) by a kernel.
type pattern struct {
	name string
	// peers says what GPU g exchanges data with.
	peers peerSet
	// inbound reports that the data goes to g, and remote that its destination executes.
	inbound, remote bool
	// inTurn runs one g at a time, and atOnce all of them, whatever RUN_PARALLEL says.
	inTurn, atOnce bool
}

type peerSet int

const (
	nearestHost peerSet = iota
	nextGPU
	everyGPU
)

var patterns = [...]pattern{
	{name: "Copy (H2D)", peers: nearestHost, inbound: true},
	{name: "Copy (D2H)", peers: nearestHost},
	{name: "Copy (D2D) (Remote Write)", peers: nextGPU},
	{name: "Copy (D2D) (Remote Read )", peers: nextGPU, remote: true},
	{name: "Broadcast  (One to All)", peers: everyGPU, inTurn: true},
	{name: "Gather     (All to One)", peers: everyGPU, inbound: true, remote: true, inTurn: true},
	{name: "All To All (Remote Write)", peers: everyGPU, atOnce: true},
	{name: "All To All (Remote Read)", peers: everyGPU, inbound: true, remote: true, atOnce: true},
}

// transfers returns the transfers of a GPU, given as a position in its pod.
func (p pattern) transfers(c shared.GPUCopier, pod []int, at int, nearest func(gpu transfer.Mem) transfer.Mem) []transfer.Transfer {
	g, others := pod[at], pod
	switch p.peers {
	case nearestHost:
		t, host := c.Copy(shared.Pair{From: g, To: g}), nearest(c.Memory(g))
		if p.inbound {
			t.Src = []transfer.Mem{host}
		} else {
			t.Dst = []transfer.Mem{host}
		}
		return []transfer.Transfer{t}
	case nextGPU:
		others = []int{pod[(at+1)%len(pod)]}
	}
	var list []transfer.Transfer
	for _, other := range others {
		if p.inbound {
			list = append(list, c.Copy(shared.Pair{From: other, To: g}))
		} else {
			list = append(list, c.Copy(shared.Pair{From: g, To: other}))
		}
	}
	return list
}

const smokeTestCount = 2 * len(patterns)

// smokeTestList is numbers and ranges of tests, or the name of a set of them.
var smokeTestList = settings.Type[[]int]{
	Range: fmt.Sprintf("numbers and ranges from 1 to %d such as 1,5-8, or dma, gfx or fast", smokeTestCount),
	Parse: func(text string) ([]int, bool) {
		if named, ok := map[string]string{"dma": "1-8", "gfx": "9-16", "fast": "1,2,7-10,15,16"}[text]; ok {
			text = named
		}
		var list []int
		for field := range strings.SplitSeq(text, ",") {
			bounds, ok := settings.List(settings.Int(1, smokeTestCount)).Parse(strings.Replace(field, "-", ",", 1))
			if !ok || bounds[0] > bounds[len(bounds)-1] {
				return nil, false
			}
			list = append(list, shared.UpTo(bounds[len(bounds)-1] + 1)[bounds[0]:]...)
		}
		return list, true
	},
}
