package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
)

// maxAddresses bounds those that rank 0 offers.
const maxAddresses = 16

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// ErrBeyondLoopback is in the error for a [Rendezvous] that is confined, and is not on loopback.
var ErrBeyondLoopback = errors.New("is not on loopback")

// A Rendezvous is where rank 0 is to be found.
type Rendezvous struct {
	// Host and Port may be zero on rank 0, which then chooses.
	Host string
	Port int
	// Interface, if set, is the only one at whose address rank 0 listens.
	Interface string
	// Confined allows nothing but loopback.
	Confined bool
}

// Addresses returns those for a follower to dial.
func (p Rendezvous) Addresses(ctx context.Context) ([]string, error) {
	if !p.Confined {
		// Each try looks the name up again: that of a pod appears only once it runs.
		return []string{net.JoinHostPort(p.Host, strconv.Itoa(p.Port))}, nil
	}
	ips, err := p.onLoopback(ctx)
	return withPort(ips, p.Port), err
}

// Listen returns rank 0's listener, and the addresses at which followers may reach it, the likeliest first.
func (p Rendezvous) Listen(ctx context.Context) (net.Listener, []string, error) {
	only, err := p.binding(ctx)
	if err != nil {
		return nil, nil, err
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(only, uint16(p.Port))))
	if err != nil {
		return nil, nil, fmt.Errorf("rank 0 cannot listen on port %d: %w", p.Port, plainError(err))
	}
	port := listener.Addr().(*net.TCPAddr).Port
	switch {
	case only.IsValid():
		return listener, withPort([]netip.Addr{only}, port), nil
	case p.Host != "":
		return listener, []string{net.JoinHostPort(p.Host, strconv.Itoa(port))}, nil
	}
	return listener, withPort(ownAddresses(), port), nil
}

// binding returns the one address to listen at, or none for all. A name is not bound: rank 0 may know
// its own as a loopback address, and others may reach it through a translated one.
func (p Rendezvous) binding(ctx context.Context) (netip.Addr, error) {
	literal, _ := netip.ParseAddr(p.Host)
	if p.Confined && p.Host != "" || literal.IsLoopback() || p.Host == "localhost" {
		ips, err := p.onLoopback(ctx)
		if err != nil {
			return netip.Addr{}, err
		}
		literal = ips[0]
		if p.Interface == "" {
			return literal, nil
		}
	}
	switch {
	case p.Interface != "":
		return p.interfaceAddress(literal)
	case p.Confined:
		return loopback, nil
	}
	return netip.Addr{}, nil
}

// interfaceAddress returns the wanted address if the interface has it, and otherwise its first.
func (p Rendezvous) interfaceAddress(wanted netip.Addr) (netip.Addr, error) {
	device, err := net.InterfaceByName(p.Interface)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("rank 0 cannot listen on %q: it has no such interface", p.Interface)
	}
	switch ips := addressesOf(device); {
	case len(ips) == 0:
		return netip.Addr{}, fmt.Errorf("rank 0 cannot listen on %q: the interface is down or has no address", p.Interface)
	case p.Confined && !ips[0].IsLoopback():
		return netip.Addr{}, fmt.Errorf("the interface %q %w", p.Interface, ErrBeyondLoopback)
	case slices.Contains(ips, wanted):
		return wanted, nil
	default:
		return ips[0], nil
	}
}

// onLoopback returns the host's addresses, if it has only loopback ones.
func (p Rendezvous) onLoopback(ctx context.Context) ([]netip.Addr, error) {
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", p.Host)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	for i := range ips {
		ips[i] = ips[i].Unmap()
	}
	if err != nil || slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !ip.IsLoopback() }) {
		return nil, fmt.Errorf("rank 0's host %q %w", p.Host, ErrBeyondLoopback)
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return ips, nil
}

// ownAddresses lists this machine's in the kernel's order of interfaces, with IPv4 first and loopback last.
func ownAddresses() (ips []netip.Addr) {
	devices, _ := net.Interfaces() // loopback may still do
	for _, device := range devices {
		ips = append(ips, slices.DeleteFunc(addressesOf(&device), netip.Addr.IsLoopback)...)
	}
	slices.SortStableFunc(ips, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	return append(ips[:min(len(ips), maxAddresses-1)], loopback)
}

// addressesOf leaves out link-local ones, which are of no use without the name of the other end's interface.
func addressesOf(device *net.Interface) (ips []netip.Addr) {
	all, _ := device.Addrs() // then it has none
	for _, each := range all {
		prefix, err := netip.ParsePrefix(each.String())
		if err == nil && device.Flags&net.FlagRunning != 0 && !prefix.Addr().IsLinkLocalUnicast() {
			ips = append(ips, prefix.Addr())
		}
	}
	return ips
}

func withPort(ips []netip.Addr, port int) (addresses []string) {
	for _, ip := range ips {
		addresses = append(addresses, netip.AddrPortFrom(ip, uint16(port)).String())
	}
	return addresses
}
