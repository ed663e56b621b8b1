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
	// usual is what a full one carries, as a fraction of peak.
	usual usual
	// passes counts how often each byte of the transfer goes through.
	passes int
}

// usual is a fraction of a peak: in one direction, and in each while both are busy.
type usual struct{ oneWay, bothWays float64 }

// A dataPath is all the hops of one transfer.
type dataPath struct {
	model Model
	hops  []hop
	// unsure marks a path that the driver or the hardware may not have taken.
	unsure bool
}

// trace follows the data from where each source really lay to the executor, and on to each destination.
func (m Model) trace(result transfer.TransferResult) dataPath {
	t := result.Transfer
	r := dataPath{model: m, unsure: len(result.Buffers) != len(t.Src)+len(t.Dst)}
	if t.Exe.Kind.Networked() {
		r.unsure = r.unsure || len(t.Src) != 1 || len(t.Dst) != 1
		if !r.unsure {
			r.network(result, m.physical(placement(result.Buffers[0])), m.physical(placement(result.Buffers[1])))
		}
		return r
	}
	exe, touchesOwn := m.executor(t.Exe), false
	for i, buffer := range result.Buffers {
		if buffer.Unread {
			continue
		}
		at := m.physical(SeenFrom(&m.Topology, exe.Rank, placement(buffer)))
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

// placement returns where a buffer really lay.
func placement(buffer transfer.Buffer) Device {
	return Device{GPU: !buffer.At.Kind.OnHost(), Index: buffer.At.Index, Rank: buffer.Mem.Rank}
}

func byCopyEngine(t transfer.Transfer) bool {
	return t.Exe.Kind == transfer.CopyEngine || t.Exe.Kind == transfer.Batch
}

func (r *dataPath) add(h hop) {
	at := slices.IndexFunc(r.hops, func(other hop) bool { return other.Resource == h.Resource })
	if at < 0 {
		at, r.hops = len(r.hops), append(r.hops, h)
	}
	r.hops[at].passes++
}

func (r *dataPath) memory(at Device) {
	if !at.GPU {
		r.add(hop{Resource: Resource{Kind: NodeMemory, Part: r.model.name(at)}})
		return
	}
	r.add(hop{Resource: Resource{Kind: GPUMemory, Part: r.model.name(at)}, what: "GPU memory", usual: usual{oneWay: thresholds.GPUMemory.Saturated}, peak: r.model.MemoryGBps(at)})
}

func (r *dataPath) leg(from, to Device, staged bool) {
	switch {
	case from == to:
	case from.Rank != to.Rank:
		links := min(r.model.attributes(from).NVLinks, r.model.attributes(to).NVLinks)
		r.unsure = r.unsure || links == 0 || staged || !InOnePod(&r.model.Topology, from.Rank, to.Rank)
		r.nvlinks(from, to, links)
	case !from.GPU || !to.GPU:
		r.pcieLeg(from, to)
	case staged && !r.model.peers(from, to):
		// The driver's buffer is somewhere in host memory.
		r.hostLink(from, "from", nil)
		r.hostLink(to, "to", nil)
	case r.model.peerLink(from, to).NVLinks > 0:
		r.nvlinks(from, to, r.model.peerLink(from, to).NVLinks)
	default:
		r.unsure = r.unsure || r.model.peerLink(from, to).PCIe == ""
		r.pcieLeg(from, to)
	}
}

func (m Model) peers(a, b Device) bool {
	peers := m.Rank(a.Rank).GPUs[a.Index].Peers
	return b.Index < len(peers) && peers[b.Index]
}

func (m Model) peerLink(a, b Device) transfer.Link {
	if links := m.Rank(a.Rank).GPUs[a.Index].Links; b.Index < len(links) {
		return links[b.Index]
	}
	return transfer.Link{}
}

// nvlinks adds the links of a pair in a mesh, or else all those of both GPUs, which their other peers use too.
func (r *dataPath) nvlinks(from, to Device, links int) {
	a, b := r.model.attributes(from), r.model.attributes(to)
	add := func(part, direction string, count int) {
		r.add(hop{
			Resource: Resource{NVLinks, part, direction}, what: plural.Count(count, "NVLink"),
			peak: float64(count) * min(a.NVLinkGBps, b.NVLinkGBps), usual: usual{thresholds.NVLink.Saturated, thresholds.NVLinkDuplex.Saturated},
		})
	}
	if links < min(a.NVLinks, b.NVLinks) {
		add(r.model.pair(from, to), "to "+r.model.name(to), links)
		return
	}
	add(r.model.name(from), "from "+r.model.name(from), max(a.NVLinks, links))
	add(r.model.name(to), "to "+r.model.name(to), max(b.NVLinks, links))
}

// pcieLeg adds the way through host links, PCIe switches and the socket link.
func (r *dataPath) pcieLeg(from, to Device) {
	if from.GPU {
		r.hostLink(from, "from", r.model.attributes(to).Bridges)
	}
	if a, b := r.model.socketOf(from), r.model.socketOf(to); a.Index >= 0 && b.Index >= 0 && a != b {
		r.add(hop{Resource: Resource{SocketLink, r.model.pair(a, b), "to " + r.model.name(b)}})
	}
	if to.GPU {
		r.hostLink(to, "to", r.model.attributes(from).Bridges)
	}
	// Beside a GPU on NVLink-C2C, a node without CPUs may be that GPU's own memory.
	for _, ends := range [][2]Device{{from, to}, {to, from}} {
		if gpu, node := ends[0], ends[1]; !node.GPU && r.model.attributes(gpu).C2C && r.model.Rank(node.Rank).Nodes[node.Index].AllCPUs == 0 {
			r.unsure = true
		}
	}
}

// hostLink adds a GPU's own link, and the uplinks that it shares with other GPUs. Data for
// a peer turns at the first bridge that is above both.
func (r *dataPath) hostLink(gpu Device, towards string, peerBridges []string) {
	attributes := r.model.attributes(gpu)
	own := Resource{HostLink, r.model.name(gpu), towards + " " + r.model.name(gpu)}
	if attributes.C2C {
		r.add(hop{Resource: own, what: "NVLink-C2C", peak: attributes.C2CGBps, usual: usual{thresholds.C2C.Saturated, thresholds.C2CDuplex.Saturated}})
		return
	}
	// The link's state now is no peak: an idle GPU lowers it.
	best := attributes.PCIeMax
	if len(attributes.Bridges) > 0 && slices.Contains(peerBridges, attributes.Bridges[0]) {
		best = cmp.Or(attributes.PCIeSlot, best)
	}
	r.add(pcieHop(own, best))
	var last string
	for _, bridge := range attributes.Bridges {
		if part := r.model.gpusBelow(gpu.Rank, bridge); part != "" && part != last && !slices.Contains(peerBridges, bridge) {
			// An uplink is taken to be like the GPU's link, until it is seen to carry more.
			uplink := pcieHop(Resource{PCIeSwitch, part, towards + " the GPUs"}, best)
			uplink.what += " switch uplink"
			r.add(uplink)
			last = part
		}
	}
}

func pcieHop(resource Resource, peerLink telemetry.PCIeLink) hop {
	return hop{Resource: resource, what: peerLink.String(), peak: peerLink.GBps(), usual: usual{thresholds.PCIe.Saturated, thresholds.PCIeDuplex.Saturated}}
}

// pair names two devices of one rank, the lower first.
func (m Model) pair(a, b Device) string {
	if a.Index > b.Index {
		a, b = b, a
	}
	return m.name(a) + "-" + m.name(b)
}

// gpusBelow names the cards below a bridge, if there are several.
func (m Model) gpusBelow(rank int, bridge string) string {
	var names []string
	for i, attributes := range m.rankAttributes(rank) {
		if gpu := (Device{GPU: true, Index: i, Rank: rank}); slices.Contains(attributes.Bridges, bridge) && m.physical(gpu) == gpu {
			names = append(names, m.name(gpu))
		}
	}
	if len(names) < 2 {
		return ""
	}
	return strings.Join(names, "+")
}
