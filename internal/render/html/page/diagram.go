package page

import "fmt"

// A Diagram is a machine: NUMA nodes above, GPUs below them, and the links between GPUs below those.
type Diagram struct {
	Nodes []Part
	GPUs  []GPU
	// Fabric, when not empty, names a link that every pair has, which is drawn as one bar.
	Fabric string
	Links  []Link
	Notes  []string
}

// A Mark is a finding's word for a part, such as "slow". The zero Mark is none.
type Mark struct {
	Text string
	// Fault is false for a part that only could not be checked.
	Fault bool
}

// Class names the style of what is marked.
func (m Mark) Class() string {
	switch {
	case m.Text == "":
		return "sound"
	case m.Fault:
		return "fault"
	}
	return "unchecked"
}

// Label is the mark as text, with a sign that needs no colour.
func (m Mark) Label() string {
	return map[string]string{"fault": "✕ ", "unchecked": "? "}[m.Class()] + m.Text
}

// A Part is a box.
type Part struct {
	Name, Detail string
	Mark         Mark
}

// A GPU is a box with a line to its node, and one to the fabric.
type GPU struct {
	Part
	// Node is a position in [Diagram.Nodes]. Any other number draws no line.
	Node                int
	HostLink, PeerLinks Mark
	// Absent draws no lines at all.
	Absent bool
}

// A Link joins two positions in [Diagram.GPUs].
type Link struct {
	A, B int
	Name string
	Mark Mark
}

// Each box has a slot of one width. Links between GPUs hang deeper the further they reach.
const (
	slotWidth, boxWidth, boxHeight = 112, 100, 56
	nodeTop, gpuTop                = 4, 124
	gpuBottom                      = gpuTop + boxHeight
	fabricDrop, arcDrop            = 44, 16
)

type drawing struct {
	Width, Height int
	Wires         []wire
	Boxes         []box
}

type box struct {
	Part
	X, Y, Width, Height int
}

// A wire is a path, with a label centred on X and Y.
type wire struct {
	Path, Class, Label string
	X, Y               int
}

// Drawing lays the diagram out.
func (d *Diagram) Drawing() drawing {
	out := drawing{Width: slotWidth * max(len(d.Nodes), len(d.GPUs), 2), Height: nodeTop + boxHeight + 4}
	centre := func(i, of int) int { return out.Width * (2*i + 1) / (2 * of) }
	addBox := func(p Part, x, y int) { out.Boxes = append(out.Boxes, box{p, x - boxWidth/2, y, boxWidth, boxHeight}) }
	addWire := func(name string, m Mark, x, y int, path string, points ...any) {
		if m.Text != "" {
			name = m.Label()
		}
		out.Wires = append(out.Wires, wire{fmt.Sprintf(path, points...), m.Class(), name, x, y})
		out.Height = max(out.Height, y+16)
	}
	for i, node := range d.Nodes {
		addBox(node, centre(i, len(d.Nodes)), nodeTop)
	}
	for i, gpu := range d.GPUs {
		x := centre(i, len(d.GPUs))
		addBox(gpu.Part, x, gpuTop)
		out.Height = max(out.Height, gpuBottom+4)
		if gpu.Absent {
			continue
		}
		if gpu.Node >= 0 && gpu.Node < len(d.Nodes) {
			addWire("", gpu.HostLink, x, gpuTop-16, "M%d %dL%d %dV%d", centre(gpu.Node, len(d.Nodes)), nodeTop+boxHeight, x, gpuTop-32, gpuTop)
		}
		if d.Fabric != "" || gpu.PeerLinks.Text != "" {
			addWire("", gpu.PeerLinks, x, gpuBottom+fabricDrop/2, "M%d %dv%d", x, gpuBottom, fabricDrop)
		}
	}
	top := gpuBottom
	if d.Fabric != "" {
		top += fabricDrop
		addWire(d.Fabric, Mark{}, out.Width/2, top+14, "M%d %dH%d", slotWidth/4, top, out.Width-slotWidth/4)
		top += arcDrop
	}
	for _, link := range d.Links {
		// Each end leaves its box off centre, so that it does not hide the line to the fabric.
		a, b := centre(min(link.A, link.B), len(d.GPUs))+boxWidth/4, centre(max(link.A, link.B), len(d.GPUs))-boxWidth/4
		bottom := top + arcDrop*(1+max(link.A-link.B, link.B-link.A))
		labelY := bottom
		if link.Mark.Text != "" {
			labelY += arcDrop * 3 / 4
		}
		addWire(link.Name, link.Mark, (a+b)/2, labelY, "M%[1]d %[3]dQ%[1]d %[4]d %[5]d %[4]dQ%[2]d %[4]d %[2]d %[3]d", a, b, gpuBottom, bottom, (a+b)/2)
	}
	return out
}
