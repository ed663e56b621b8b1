package tcp

import (
	"cmp"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/go-transferbench/transferbench/internal/machine/pci"
	"github.com/go-transferbench/transferbench/internal/sysfs"
	"github.com/go-transferbench/transferbench/transfer"
)

// An adapter is an interface, and the one address of it that is used.
type adapter struct {
	transfer.Adapter
	// address has a zone if it is link-local.
	address netip.Addr
	// device is the interface that sockets are bound to, or empty if routing decides.
	device string
}

func newAdapter(l netInterface, address netip.Addr, classNet fs.FS) adapter {
	a := adapter{Adapter: transfer.Adapter{Name: l.Name, Node: -1, Protocol: "TCP"}, address: address}
	if address.IsLinkLocalUnicast() {
		a.address = address.WithZone(l.Name)
	}
	switch {
	case l.Flags&net.FlagUp == 0:
		a.Down = "the interface is down"
	case l.Flags&net.FlagRunning == 0:
		a.Down = "the interface has no carrier"
	case !address.IsValid():
		a.Down = "the interface has no IP address"
	}
	text := func(name string) string { return sysfs.Text(classNet, l.Name, name) }
	// Sysfs shows the network namespace that mounted it, which need not be ours.
	if text("ifindex") != strconv.Itoa(l.Index) || text("address") != l.HardwareAddr.String() {
		return a
	}
	a.PCI = pci.Locate(classNet, l.Name).Address
	target, _ := fs.ReadLink(classNet, l.Name)
	// A bond adds up the speeds of its ports, but veth, tun and similar devices make one up.
	if !strings.Contains(target, "/virtual/") || text("bonding/mode") != "" {
		// An unknown speed is -1, which some kernels print unsigned.
		if megabits, err := strconv.ParseInt(text("speed"), 10, 32); err == nil && megabits > 0 {
			a.LineGBps = float64(megabits) / 8e3
		}
	}
	return a
}

// holds reports whether an address is the interface's. A loopback interface has its whole subnet.
func (l netInterface) holds(address netip.Addr) bool {
	if zone := address.Zone(); zone != "" && zone != l.Name && zone != strconv.Itoa(l.Index) {
		return false
	}
	address = address.WithZone("")
	return slices.ContainsFunc(l.prefixes, func(p netip.Prefix) bool {
		return p.Addr() == address || p.Addr().IsLoopback() && p.Contains(address)
	})
}

// leavesTheHost reports whether the interface can take traffic to other machines. A host that is routed
// over several ports may keep its address on the loopback interface.
func (l netInterface) leavesTheHost() bool { return l.Flags&net.FlagLoopback == 0 }

// addressLike returns the interface's best address for partners that choose likewise:
// one that can be routed if there is any, and then one of the model's family.
func (l netInterface) addressLike(model netip.Addr) netip.Addr {
	if len(l.prefixes) == 0 {
		return netip.Addr{}
	}
	flaws := func(p netip.Prefix) (flaws int) {
		if p.Addr().IsLinkLocalUnicast() {
			flaws += 2
		}
		if p.Addr().Is4() != model.Is4() {
			flaws++
		}
		return flaws
	}
	return slices.MinFunc(l.prefixes, func(a, b netip.Prefix) int { return cmp.Compare(flaws(a), flaws(b)) }).Addr()
}

func (a *adapter) String() string {
	if !a.address.IsValid() {
		return a.Name
	}
	return fmt.Sprintf("%s (%s)", a.Name, a.address.WithZone(""))
}
