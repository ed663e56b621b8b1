package verbs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/machine/pci"
)

// locality is where a device lies in the PCI tree, and its NUMA node. What is unknown is empty.
type locality struct {
	pci  pci.Path
	node string
}

// locate takes the path of a link into /sys/devices.
func (s portReader) locate(link ...string) locality {
	l := locality{pci: pci.Locate(s.root, link...)}
	if node := s.text(pci.Devices, l.pci.Address, "numa_node"); node != "-1" {
		l.node = node
	}
	return l
}

// nearness is greater for a nearer NIC, from its first element on. The NUMA node comes before
// the host bridge because a virtual machine may hang the devices of every node on one.
func (l locality) nearness(nic locality) []int {
	a, b, shared := l.pci, nic.pci, 0
	for shared < min(len(a.Bridges), len(b.Bridges)) && a.Bridges[shared] == b.Bridges[shared] {
		shared++
	}
	return []int{shared, oneIf(l.node != "" && l.node == nic.node), oneIf(a.HostBridge != "" && a.HostBridge == b.HostBridge), oneIf(b.Address != "")}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (t *transport) Nearest(devices []string) [][]int {
	choices := make([][]int, len(devices))
	turns := map[string]int{}
	for i, address := range devices {
		from := t.locate(pci.Devices, strings.ToLower(address))
		var best, tied []int
		for index, n := range t.nics {
			// Being up only breaks a tie. A farther NIC would hide the fault behind a low rate.
			switch score := append(from.nearness(n.locality), oneIf(n.Down == "")); slices.Compare(score, best) {
			case 1:
				best, tied = score, []int{index}
			case 0:
				tied = append(tied, index)
			}
		}
		choice := fmt.Sprint(tied)
		first := turns[choice] % len(tied)
		turns[choice]++
		choices[i] = slices.Concat(tied[first:], tied[:first])
	}
	return choices
}
