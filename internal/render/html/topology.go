package html

import (
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/render/html/page"
	"github.com/go-transferbench/transferbench/internal/result"
)

// maxDrawnParts bounds the GPUs in the diagram, and the nodes.
const maxDrawnParts = 32

// diagram returns nil when there is no machine to draw. Of several ranks, it draws the first that a finding lies on.
func diagram(m *result.Machine, findings []result.Finding) *page.Diagram {
	if m == nil {
		return nil
	}
	ranks, drawn := m.EachRank(), -1
	var marked []result.Finding
	for _, f := range findings {
		if rank, ok := f.Part.SoleRank(); ok && rank < len(ranks) && (drawn < 0 || rank == drawn) {
			drawn, marked = rank, append(marked, f)
		}
	}
	rank := ranks[max(drawn, 0)]
	d := hardwareDiagram(&rank.Hardware, marked)
	if len(ranks) > 1 {
		d.Notes = slices.Insert(d.Notes, 0, fmt.Sprintf("This is %s on %s, one of %d ranks.", rank.Name, rank.Host, len(ranks)))
	}
	return d
}

func hardwareDiagram(m *result.Hardware, marked []result.Finding) *page.Diagram {
	d := &page.Diagram{}
	// drawnAt maps a node's position in the machine to that in the diagram.
	drawnAt := map[result.Number]int{}
	for i, node := range m.Nodes {
		if !node.Hidden && len(d.Nodes) < maxDrawnParts {
			drawnAt[result.KnownIndex(i)] = len(d.Nodes)
			d.Nodes = append(d.Nodes, page.Part{Name: node.Name.String(), Detail: plural.Count(len(node.CPUs), "CPU")})
		}
	}
	gpus := m.GPUs[:min(len(m.GPUs), maxDrawnParts)]
	for _, gpu := range gpus {
		node, drawn := drawnAt[gpu.Node]
		if !drawn {
			node = -1
		}
		d.GPUs = append(d.GPUs, page.GPU{Part: page.Part{Name: gpu.Name.String(), Detail: gpu.PCI}, Node: node})
	}
	drawNVLinks(d, gpus)
	for _, f := range marked {
		markPart(d, f)
	}
	d.Notes = append(d.Notes, "Each GPU hangs from its nearest NUMA node. The number after NV counts NVLinks; PCIe paths between GPUs are not drawn.")
	if len(gpus) == 0 {
		d.Notes = []string{"No GPU: " + m.NoGPU}
	}
	if max(len(m.GPUs), m.ShownNodes()) > maxDrawnParts {
		d.Notes = append(d.Notes, fmt.Sprintf("Only the first %d nodes and GPUs are drawn. JSON has them all.", maxDrawnParts))
	}
	return d
}

func drawNVLinks(d *page.Diagram, gpus []result.GPU) {
	for a, gpu := range gpus {
		for b, name := range gpu.Links[:min(a, len(gpu.Links))] {
			if name.IsNVLink() {
				d.Links = append(d.Links, page.Link{A: a, B: b, Name: string(name)})
			}
		}
	}
	pairs := len(gpus) * (len(gpus) - 1) / 2
	if pairs > 1 && len(d.Links) == pairs && !slices.ContainsFunc(d.Links, func(l page.Link) bool { return l.Name != d.Links[0].Name }) {
		d.Fabric, d.Links = d.Links[0].Name+" between every pair", nil
	}
}

// markPart marks the box or the line that a finding names.
func markPart(d *page.Diagram, f result.Finding) {
	var gpus []int
	var ends []string
	for _, end := range f.Part.Locations() {
		ends = append(ends, end.String())
		if i := slices.IndexFunc(d.GPUs, func(gpu page.GPU) bool { return gpu.Name == end.String() }); i >= 0 {
			gpus = append(gpus, i)
		}
	}
	switch {
	case f.Kind == result.KindMissing && f.Part.From.IsGPU() && !f.Part.IsPair():
		if len(d.GPUs) < maxDrawnParts {
			d.GPUs = append(d.GPUs, page.GPU{Part: page.Part{Name: "GPU", Mark: markOf(f)}, Absent: true})
		}
	case len(gpus) == 0:
		for i, node := range d.Nodes {
			if slices.Contains(ends, node.Name) {
				d.Nodes[i].Mark = markOf(f)
			}
		}
	case len(gpus) > 1:
		link := page.Link{A: max(gpus[0], gpus[1]), B: min(gpus[0], gpus[1]), Mark: markOf(f)}
		d.Links = append(slices.DeleteFunc(d.Links, func(l page.Link) bool { return l.A == link.A && l.B == link.B }), link)
	default:
		gpu := &d.GPUs[gpus[0]]
		if !gpu.Mark.Fault {
			gpu.Mark = markOf(f)
		}
		if f.Part.IsPair() || f.Area == result.AreaHostLink {
			gpu.HostLink = markOf(f)
		} else if f.Area == result.AreaPeerLinks || f.Area == result.AreaUnderLoad {
			gpu.PeerLinks = markOf(f)
		}
	}
}
