package health

import "github.com/go-transferbench/transferbench/transfer"

// multiNodeNVLinkCheck has each GPU write to the GPU of the same number on other ranks of its NVLink domain.
type multiNodeNVLinkCheck struct{ NoTelemetry }

func (multiNodeNVLinkCheck) connect(c *Cluster) *mesh {
	m := c.newMesh(Pod, transfer.CopyEngine)
	pods := map[string][]*Node{}
	for _, n := range c.nodes {
		if n.Machine.Pod == "" {
			continue
		}
		pods[n.Machine.Pod] = append(pods[n.Machine.Pod], n)
		for gpu, v := range n.Before {
			if n.exemption(Measurement{Kind: ToGPU, GPU: gpu}) == "" {
				m.ports[n.rank] = append(m.ports[n.rank], &port{
					node: n, kind: transfer.Kernel, index: gpu, rail: gpu, memory: n.Device(gpu), line: float64(v.NVLinks) * v.NVLinkGBps, declared: true,
				})
			}
		}
	}
	for _, n := range c.nodes {
		if members := pods[n.Machine.Pod]; len(members) > 0 && members[0] == n {
			m.connect(members)
		}
	}
	return m
}
