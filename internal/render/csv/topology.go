package csv

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

// TopologyRows returns a machine as CSV rows of equal length.
func TopologyRows(m *result.Machine) [][]string {
	var rows [][]string
	for i, rank := range m.EachRank() {
		if len(m.Ranks) > 0 {
			rows = append(rows, []string{"Rank", fmt.Sprint(i), rank.Host, rank.Pod})
		}
		counts := [][]string{{"NumCpus", fmt.Sprint(rank.ShownNodes())}, {"NumGpus", fmt.Sprint(len(rank.GPUs))}, {"NumNics", fmt.Sprint(len(rank.NICs))}}
		own := &rank.Hardware
		rows = append(rows, slices.Concat(counts, GPURows(own, "GPU", "ClosestNUMA"), NodeRows(own, "NUMA"), AdapterRows(own, "NIC"))...)
	}
	width := 0
	for _, row := range rows {
		width = max(width, len(row))
	}
	for i, row := range rows {
		rows[i] = append(row, make([]string, width-len(row))...)
	}
	return rows
}

// NodeRows returns a heading and a row for each node that is not hidden, or has CPUs and so may have devices.
func NodeRows(m *result.Hardware, corner string) [][]string {
	listed := func(node result.Node) bool { return !node.Hidden || node.AllCPUs > 0 }
	rows := [][]string{{corner}}
	for i, node := range m.Nodes {
		if !listed(node) {
			continue
		}
		rows[0] = append(rows[0], fmt.Sprintf("NUMA %02d", i))
		row := []string{fmt.Sprintf("NUMA %02d (%02d)", i, node.ID)}
		for j, distance := range node.Distances {
			if listed(m.Nodes[j]) {
				row = append(row, distance.Cell("%.0f"))
			}
		}
		var nearest []string
		for g, gpu := range m.GPUs {
			if gpu.Node == result.KnownIndex(i) {
				nearest = append(nearest, fmt.Sprint(g))
			}
		}
		rows = append(rows, append(row, fmt.Sprint(len(node.CPUs)), result.FormatBytes(node.MemoryBytes), strings.Join(nearest, " ")))
	}
	rows[0] = append(rows[0], "#Cpus", "Memory", "Closest GPU(s)")
	return rows
}

// GPURows returns a heading and a row for each GPU.
func GPURows(m *result.Hardware, corner, nodeHeading string) [][]string {
	rows := [][]string{{corner}}
	for i, gpu := range m.GPUs {
		name := result.Device{GPU: true, Index: i}.Name()
		rows[0] = append(rows[0], name)
		row := []string{name}
		for j, link := range gpu.Links {
			switch {
			case i == j:
				link = "-"
			case !gpu.Peers[j]:
				link += "*"
			}
			row = append(row, string(link))
		}
		rows = append(rows, append(row, gpu.PCI, gpu.Node.Cell("%.0f")))
	}
	rows[0] = append(rows[0], "PCIe Bus ID", nodeHeading)
	return rows
}

// AdapterRows returns a heading and a row for each NIC and interface, or nil if there are none.
func AdapterRows(m *result.Hardware, corner string) (rows [][]string) {
	add := func(kind transfer.ExeKind, i int, a result.Adapter, nearest []string) {
		rows = append(rows, []string{
			result.ExecutorName(transfer.Exe{Kind: kind, Index: i}), a.Device, a.PCI, a.Protocol, a.LineGBps.Cell("%.4g"),
			a.Node.Cell("%.0f"), strings.Join(nearest, " "), a.State(),
		})
	}
	for i, nic := range m.NICs {
		var nearest []string
		for g, gpu := range m.GPUs {
			if slices.Contains(gpu.NICs, i) {
				nearest = append(nearest, fmt.Sprint(g))
			}
		}
		add(transfer.NIC, i, nic, nearest)
	}
	for i, each := range m.Interfaces {
		add(transfer.TCP, i, each, nil)
	}
	if rows == nil {
		return nil
	}
	return slices.Insert(rows, 0, []string{corner, "Device", "PCIe Bus ID", "Protocol", "Line GB/s", "Closest NUMA", "Closest GPU(s)", "State"})
}
