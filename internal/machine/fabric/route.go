package fabric

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/thresholds"
	"github.com/go-transferbench/transferbench/transfer"
)

// A hop is a transfer's use of a resource.
type hop struct {
	Resource
	// what says what the hardware is, such as "PCIe 5 x16".
	what string
	// peak is in GB/s, and 0 if unknown. That of memory is for reads and writes together.
	peak float64
	// usual is what a full one carries, as a share of peak.
	usual usual
	// passes counts how often each byte of the transfer goes through.
	passes int
}

// usual is a share of a peak: in one direction, and in each while both are busy.
type usual struct{ oneWay, bothWays float64 }

// A route is all the hops of one transfer.
type route struct {
	Machine
	hops []hop
	// unsure marks a route that the driver or the hardware may not have taken.
	unsure bool
}

// route follows the data from where each source really lay to the executor, and on to each destination.
func (m Machine) route(result transfer.TransferResult) route {
	t := result.Transfer
	r := route{Machine: m, unsure: len(result.Buffers) != len(t.Src)+len(t.Dst)}
	if t.Exe.Kind.Networked() {
		if r.unsure = r.unsure || len(t.Src) != 1 || len(t.Dst) != 1; !r.unsure {
			r.network(result, m.card(lies(result.Buffers[0])), m.card(lies(result.Buffers[1])))
		}
		return r
	}
	exe, touchesOwn := m.executor(t.Exe), false
	for i, buffer := range result.Buffers {
		if buffer.Unread {
			continue
		}
		at := m.card(SeenFrom(&m.Topology, exe.Rank, lies(buffer)))
		touchesOwn = touchesOwn || at == exe
		if i < len(t.Src) {
			r.memory(at)
			r.leg(at, exe, result.Staged)
		} else {
			r.leg(exe, at, result.Staged)
			r.memory(at)
		}
	}
	// The driver chooses who makes a copy between two other places.
	r.unsure = r.unsure || byCopyEngine(t) && !touchesOwn
	return r
}

func lies(buffer transfer.Buffer) Device {
	return Device{GPU: !buffer.At.Kind.OnHost(), Index: buffer.At.Index, Rank: buffer.Mem.Rank}
}

func byCopyEngine(t transfer.Transfer) bool {
	return t.Exe.Kind == transfer.CopyEngine || t.Exe.Kind == transfer.Batch
}

func (r *route) add(h hop) {
	at := slices.IndexFunc(r.hops, func(other hop) bool { return other.Resource == h.Resource })
	if at < 0 {
		at, r.hops = len(r.hops), append(r.hops, h)
	}
	r.hops[at].passes++
}

func (r *route) memory(at Device) {
	if !at.GPU {
		r.add(hop{Resource: Resource{Kind: NodeMemory, Part: r.name(at)}})
		return
	}
	r.add(hop{Resource: Resource{Kind: GPUMemory, Part: r.name(at)}, what: "GPU memory", usual: usual{oneWay: thresholds.GPUMemory.Saturated}, peak: r.MemoryGBps(at)})
}

func (r *route) leg(from, to Device, staged bool) {
	switch {
	case from == to:
	case from.Rank != to.Rank:
		links := min(r.facts(from).NVLinks, r.facts(to).NVLinks)
		r.unsure = r.unsure || links == 0 || staged || !InOnePod(&r.Topology, from.Rank, to.Rank)
		r.nvlinks(from, to, links)
	case !from.GPU || !to.GPU:
		r.tree(from, to)
	case staged && !r.peers(from, to):
		// The driver's buffer is somewhere in host memory.
		r.hostLink(from, "from", nil)
		r.hostLink(to, "to", nil)
	case r.link(from, to).NVLinks > 0:
		r.nvlinks(from, to, r.link(from, to).NVLinks)
	default:
		r.unsure = r.unsure || r.link(from, to).PCIe == ""
		r.tree(from, to)
	}
}

func (r *route) peers(a, b Device) bool {
	peers := r.Rank(a.Rank).GPUs[a.Index].Peers
	return b.Index < len(peers) && peers[b.Index]
}

func (r *route) link(a, b Device) transfer.Link {
	if links := r.Rank(a.Rank).GPUs[a.Index].Links; b.Index < len(links) {
		return links[b.Index]
	}
	return transfer.Link{}
}

// nvlinks adds the links of a pair in a mesh, or else all those of both GPUs, which their other peers use too.
func (r *route) nvlinks(from, to Device, links int) {
	a, b := r.facts(from), r.facts(to)
	add := func(part, direction string, count int) {
		r.add(hop{
			Resource: Resource{NVLinks, part, direction}, what: plural.Count(count, "NVLink"),
			peak: float64(count) * min(a.NVLinkGBps, b.NVLinkGBps), usual: usual{thresholds.NVLink.Saturated, thresholds.NVLinkDuplex.Saturated},
		})
	}
	if links < min(a.NVLinks, b.NVLinks) {
		add(r.pair(from, to), "to "+r.name(to), links)
		return
	}
	add(r.name(from), "from "+r.name(from), max(a.NVLinks, links))
	add(r.name(to), "to "+r.name(to), max(b.NVLinks, links))
}

// tree adds the way through host links, PCIe switches and the socket link.
func (r *route) tree(from, to Device) {
	if from.GPU {
		r.hostLink(from, "from", r.facts(to).Bridges)
	}
	if a, b := r.socketOf(from), r.socketOf(to); a.Index >= 0 && b.Index >= 0 && a != b {
		r.add(hop{Resource: Resource{SocketLink, r.pair(a, b), "to " + r.name(b)}})
	}
	if to.GPU {
		r.hostLink(to, "to", r.facts(from).Bridges)
	}
	// Beside a GPU on NVLink-C2C, a node without CPUs may be that GPU's own memory.
	for _, ends := range [][2]Device{{from, to}, {to, from}} {
		if gpu, node := ends[0], ends[1]; !node.GPU && r.facts(gpu).C2C && r.Rank(node.Rank).Nodes[node.Index].AllCPUs == 0 {
			r.unsure = true
		}
	}
}

// hostLink adds a GPU's own link, and the uplinks that it shares with other GPUs. Data for
// a peer turns at the first bridge that is above both.
func (r *route) hostLink(gpu Device, towards string, peerBridges []string) {
	facts := r.facts(gpu)
	own := Resource{HostLink, r.name(gpu), towards + " " + r.name(gpu)}
	if facts.C2C {
		r.add(hop{Resource: own, what: "NVLink-C2C", peak: facts.C2CGBps, usual: usual{thresholds.C2C.Saturated, thresholds.C2CDuplex.Saturated}})
		return
	}
	// The link's state now is no peak: an idle GPU lowers it.
	best := facts.PCIeMax
	if len(facts.Bridges) > 0 && slices.Contains(peerBridges, facts.Bridges[0]) {
		best = cmp.Or(facts.PCIeSlot, best)
	}
	r.add(pcieHop(own, best))
	var last string
	for _, bridge := range facts.Bridges {
		if part := r.sharers(gpu.Rank, bridge); part != "" && part != last && !slices.Contains(peerBridges, bridge) {
			// An uplink is taken to be like the GPU's link, until it is seen to carry more.
			uplink := pcieHop(Resource{PCIeSwitch, part, towards + " the GPUs"}, best)
			uplink.what += " switch uplink"
			r.add(uplink)
			last = part
		}
	}
}

func pcieHop(resource Resource, link telemetry.PCIeLink) hop {
	return hop{Resource: resource, what: link.String(), peak: link.GBps(), usual: usual{thresholds.PCIe.Saturated, thresholds.PCIeDuplex.Saturated}}
}

// pair names two devices of one rank, the lower first.
func (m Machine) pair(a, b Device) string {
	if a.Index > b.Index {
		a, b = b, a
	}
	return m.name(a) + "-" + m.name(b)
}

// sharers names the cards below a bridge, if there are several.
func (m Machine) sharers(rank int, bridge string) string {
	var names []string
	for i, facts := range m.factsOf(rank) {
		if gpu := (Device{GPU: true, Index: i, Rank: rank}); slices.Contains(facts.Bridges, bridge) && m.card(gpu) == gpu {
			names = append(names, m.name(gpu))
		}
	}
	if len(names) < 2 {
		return ""
	}
	return strings.Join(names, "+")
}
