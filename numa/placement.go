package numa

import (
	"fmt"
	"os"
	"unsafe"
)

// batchPages is how many pages the kernel is asked about at a time.
const batchPages = 4096

// CheckPlacement asks the kernel where every page of mem lies, and fails if any
// lies on another node. It neither moves nor touches them. Where the kernel will
// not tell, as in many containers, for some drivers' memory and for pages that
// are not present, unverified gives the reason. So every page was seen on the
// node only if both results are empty.
func (m *Machine) CheckPlacement(node int, mem []byte) (unverified string, err error) {
	if node == AnyNode {
		return "no node was asked for", nil
	}
	if _, err := m.find(node); err != nil {
		return "", err
	}
	if !m.binds(node) {
		return "the kernel has several NUMA nodes, but /sys does not show them", nil
	}
	found, err := countPages(node, mem)
	switch {
	case denied(err):
		return fmt.Sprintf("the kernel will not say where pages lie (move_pages: %v)", err), nil
	case err != nil:
		return "", fmt.Errorf("asking where pages lie: %w", err)
	case found.misplaced > 0:
		return "", fmt.Errorf("%d of %d pages are not on NUMA node %d: the first, at byte offset %d, is on node %d",
			found.misplaced, found.pages, node, found.firstOffset, found.firstNode)
	case found.unknown > 0:
		return "the kernel does not know where some pages lie: they belong to a driver or are not present", nil
	}
	return "", nil
}

// pageCounts counts pages by where they lie.
type pageCounts struct {
	pages, misplaced, unknown int
	// The first page on another node.
	firstOffset, firstNode int
}

// countPages locates every page that holds a part of mem.
func countPages(node int, mem []byte) (pageCounts, error) {
	var found pageCounts
	if len(mem) == 0 {
		return found, nil
	}
	page := uintptr(os.Getpagesize())
	start := uintptr(unsafe.Pointer(&mem[0]))
	next, end := start-start%page, start+uintptr(len(mem))
	found.pages = int((end - next + page - 1) / page)
	addresses := make([]uintptr, min(found.pages, batchPages))
	nodes := make([]int32, len(addresses))
	for left := found.pages; left > 0; left -= len(addresses) {
		addresses = addresses[:min(left, len(addresses))]
		for i := range addresses {
			addresses[i] = next
			next += page
		}
		if err := locatePages(addresses, nodes); err != nil {
			return found, err
		}
		for i, address := range addresses {
			switch at := int(nodes[i]); {
			case at < 0:
				found.unknown++
			case at != node:
				if found.misplaced == 0 {
					found.firstOffset, found.firstNode = int(max(address, start)-start), at
				}
				found.misplaced++
			}
		}
	}
	return found, nil
}
