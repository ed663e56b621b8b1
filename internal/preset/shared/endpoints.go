package shared

import (
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/transfer"
)

// An Endpoint is a row or a column of a table that spans ranks: some memory, and the adapter that serves it, if it has a name.
type Endpoint struct {
	Mem     transfer.Mem
	Adapter int
	Name    string
}

func (s Endpoint) rankLabel() string { return fmt.Sprintf("Rank %02d", s.Mem.Rank) }

func (s Endpoint) MemoryLabel() string {
	return result.Device{GPU: !s.Mem.Kind.OnHost(), Index: s.Mem.Index}.Name()
}

// Labels returns the endpoint's rank, its adapter if it has one, and its memory.
func (s Endpoint) Labels() []string {
	if s.Name == "" {
		return []string{s.rankLabel(), s.MemoryLabel()}
	}
	return []string{s.rankLabel(), s.Name, s.MemoryLabel()}
}

// RowLabels returns the labels of an endpoint in a list. Only the first endpoint of a rank names the rank.
func RowLabels(endpoints []Endpoint, i int) (labels []string, first bool) {
	labels, first = endpoints[i].Labels(), i == 0 || endpoints[i-1].Mem.Rank != endpoints[i].Mem.Rank
	if !first {
		labels[0] = ""
	}
	return labels, first
}

// ExecutorCorner heads a matrix of endpoints, and says which end executes.
func ExecutorCorner(remote bool) string {
	if remote {
		return `SRC\DST+EXE`
	}
	return `SRC+EXE\DST`
}

// An EndpointMatrix is a table with bars and rules between its ranks.
type EndpointMatrix struct{ text.Table }

// NewEndpointMatrix returns a matrix with its headings. More heads any columns that follow the endpoints.
func NewEndpointMatrix(r *runner.Runner, corner string, columns []Endpoint, more ...string) *EndpointMatrix {
	m := &EndpointMatrix{text.Table{Borders: r.Style().Borders, Groups: []int{1}}}
	diagonal := []string{corner, "Mem Device"}
	if columns[0].Name != "" {
		diagonal = slices.Insert(diagonal, 1, "NIC Device")
	}
	headings := make([][]string, len(diagonal))
	for i := range headings {
		headings[i] = make([]string, len(diagonal))
		headings[i][i] = diagonal[i]
	}
	for column := range columns {
		labels, first := RowLabels(columns, column)
		if first {
			m.Groups = append(m.Groups, len(headings[0]))
		}
		for i, label := range labels {
			headings[i] = append(headings[i], label)
		}
	}
	for _, heading := range more {
		m.Groups, headings[0] = append(m.Groups, len(headings[0])), append(headings[0], heading)
	}
	for i, row := range headings {
		if i < 2 {
			m.Rule()
		}
		m.Row(row...)
	}
	return m
}

// AddRow adds a row. The first row of a rank has a rule above it.
func (m *EndpointMatrix) AddRow(labels []string, first bool, cells []string) {
	if first {
		m.Rule()
	}
	m.Row(slices.Concat(labels, cells)...)
}

// FormatMatrix lays out the rate matrix of an all-to-all among GPUs of several ranks.
func (e *Exchange) FormatMatrix(r *runner.Runner, endpoints []Endpoint, s RateMatrix, remote bool) string {
	m := NewEndpointMatrix(r, ExecutorCorner(remote), endpoints, e.TotalHeadings()...)
	for i, entries := range s {
		labels, first := []string{"", "RTotal"}, true
		if i < len(endpoints) {
			labels, first = RowLabels(endpoints, i)
		}
		m.AddRow(labels, first, Map(entries, Cell.String))
	}
	m.Rule()
	return m.String()
}
