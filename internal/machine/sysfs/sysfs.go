// Package sysfs reads the kernel's small text files, and has the one walk of the PCI tree.
package sysfs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
)

// PCIDevices has a link for each PCI device, named by its address.
const PCIDevices = "sys/bus/pci/devices"

// Root is a file system that holds sys and proc. Tests give it a fixture.
type Root struct{ fs.FS }

// Real returns the root of this machine.
func Real() Root { return Root{os.DirFS("/")} }

// Text returns a file's content without the space around it, or "" if it cannot be read.
func (r Root) Text(elements ...string) string {
	content, _ := fs.ReadFile(r.FS, path.Join(elements...))
	return strings.TrimSpace(string(content))
}

// Exists reports whether a file is known to exist.
func (r Root) Exists(elements ...string) bool {
	_, err := fs.Stat(r.FS, path.Join(elements...))
	return err == nil
}

// Target returns where a symbolic link points, or "" if it cannot be read.
func (r Root) Target(elements ...string) string {
	target, _ := fs.ReadLink(r.FS, path.Join(elements...))
	return target
}

// List returns the sorted names in a folder, or none if it cannot be read.
func (r Root) List(folder string) (names []string) {
	entries, _ := fs.ReadDir(r.FS, folder)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// A PCIPath is where a device lies in the PCI tree. What is unknown is empty.
type PCIPath struct {
	// HostBridge is a name such as "pci0000:15".
	HostBridge string
	// Bridges has the addresses of the bridges above the device, from the root port down.
	Bridges []string
	Address string
}

var (
	pciAddress    = regexp.MustCompile(`^[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)
	pciHostBridge = regexp.MustCompile(`^pci[0-9a-f]{4,}:[0-9a-f]{2}$`)
)

// PCIPath reads a link into /sys/devices, whose target names everything on the way to the device.
func (r Root) PCIPath(link ...string) (p PCIPath) {
	for name := range strings.SplitSeq(r.Target(link...), "/") {
		switch {
		case pciHostBridge.MatchString(name) && p.HostBridge == "":
			p.HostBridge = name
		case pciAddress.MatchString(name):
			if p.Address != "" {
				p.Bridges = append(p.Bridges, p.Address)
			}
			p.Address = name
		}
	}
	return p
}
