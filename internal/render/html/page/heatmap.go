package page

import "fmt"

// A HeatMap is a grid of measurements, each shaded by how far it falls short of comparable cells.
type HeatMap struct {
	Title, Corner string
	Columns       []Heading
	Rows          []HeatRow
	Notes         []string
}

// A Heading names a row or a column. It is marked when a finding names it.
type Heading struct {
	Text   string
	Marked bool
}

// A HeatRow has a cell for each column.
type HeatRow struct {
	Heading
	Cells []Cell
}

// A Cell is one measurement, or a word in its place. The zero Cell is blank.
type Cell struct {
	Text, Tooltip string
	// Share is the measurement over the best of comparable cells, and 0 when there is no measurement.
	Share  float64
	Failed bool
}

// shades holds the least fraction of each shade but the darkest.
var shades = []float64{0.95, 0.85, 0.7, 0.45}

// Class names the cell's style.
func (c Cell) Class() string {
	switch {
	case c.Failed:
		return "failed"
	case c.Share == 0:
		return "blank"
	}
	shade := 0
	for shade < len(shades) && c.Share < shades[shade] {
		shade++
	}
	return fmt.Sprint("shade", shade)
}

// Shortfall says in numbers what a shade says in colour.
func (c Cell) Shortfall() string {
	if c.Share == 0 || c.Share >= shades[0] {
		return ""
	}
	return fmt.Sprintf("−%.0f%%", 100*(1-c.Share))
}
