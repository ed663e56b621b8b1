package tcp

import (
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// interfaceFixture returns some interfaces, and their /sys/class/net.
func interfaceFixture() (interfaces []netInterface, classNet fstest.MapFS) {
	const running = net.FlagUp | net.FlagRunning
	classNet = fstest.MapFS{}
	add := func(name string, flags net.Flags, place, speed string, prefixes ...string) {
		l := netInterface{Interface: net.Interface{Index: len(interfaces) + 1, Name: name, Flags: flags, HardwareAddr: []byte{2, 0, 0, 0, 0, byte(len(interfaces))}}}
		for _, prefix := range prefixes {
			l.prefixes = append(l.prefixes, netip.MustParsePrefix(prefix))
		}
		interfaces = append(interfaces, l)
		place = "devices/" + place + "/net/" + name
		classNet[name] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(place)}
		for file, content := range map[string]any{"ifindex": l.Index, "address": l.HardwareAddr, "speed": speed} {
			classNet[place+"/"+file] = &fstest.MapFile{Data: fmt.Appendln(nil, content)}
		}
	}
	add("lo", running|net.FlagLoopback, "virtual", "", "127.0.0.1/8", "10.9.9.9/32")
	add("eth0", running, "pci0000:00/0000:00:01.0/0000:01:00.1", "100000", "10.0.0.1/24", "fd00::1/64", "fe80::1/64")
	add("eth1", running, "pci0000:00/0000:00:03.0/virtio0", "-1", "fe80::1/64", "fd01::1/64", "10.0.1.1/24")
	add("eth2", net.FlagUp, "pci0000:00/0000:00:04.0", "4294967295", "fe80::2/64")
	add("bond0", running, "virtual", "50000")
	add("veth0", 0, "virtual", "10000", "fe80::3/64", "fd03::1/64")
	add("hidden", running, "pci0000:00/0000:00:05.0", "1000", "10.0.5.1/24")
	classNet["devices/virtual/net/bond0/bonding/mode"] = &fstest.MapFile{Data: []byte("802.3ad 4\n")}
	interfaces[len(interfaces)-1].Index = 99
	return interfaces, classNet
}

func TestChoose(t *testing.T) {
	interfaces, classNet := interfaceFixture()
	for given, want := range map[string][]string{
		"10.0.0.1":     {"eth0 10.0.0.1 bound= 0000:01:00.1 12.5 "},
		"127.0.0.7":    {"lo 127.0.0.7 bound=  0 "},
		"fe80::1%eth1": {"eth1 fe80::1%eth1 bound= 0000:00:03.0 0 "},
		"fd00::1 eth1": {"eth0 fd00::1 bound=eth0 0000:01:00.1 12.5 ", "eth1 fd01::1 bound=eth1 0000:00:03.0 0 "},
		"10.9.9.9 lo eth1 eth2 eth1 bond0 veth0 hidden": {
			"lo 10.9.9.9 bound=  0 ",
			"eth1 10.0.1.1 bound=eth1 0000:00:03.0 0 ",
			"eth2 fe80::2%eth2 bound=eth2 0000:00:04.0 0 the interface has no carrier",
			"bond0 invalid IP bound=bond0  6.25 the interface has no IP address",
			"veth0 fd03::1 bound=veth0  0 the interface is down",
			"hidden 10.0.5.1 bound=hidden  0 ",
		},
		"10.0.0.2":      {"no network interface has the address 10.0.0.2"},
		"10.0.0.1 eth9": {`there is no network interface "eth9": this machine has ["lo" "eth0" "eth1" "eth2" "bond0" "veth0" "hidden"]`},
	} {
		words := strings.Fields(given)
		adapters, err := choose(interfaces, netip.MustParseAddr(words[0]), words[1:], classNet)
		var got []string
		if err != nil {
			got = append(got, err.Error())
		}
		for _, a := range adapters {
			got = append(got, fmt.Sprintf("%s %s bound=%s %s %v %s", a.Name, a.address, a.device, a.PCI, a.LineGBps, a.Down))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", given, got, want)
		}
	}
}
