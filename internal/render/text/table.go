package text

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Borders is the characters that a table is drawn with. The zero Borders draws none.
type Borders struct {
	bar                 string
	top, middle, bottom junctions
}

// junctions are where a rule meets a bar: at the left edge, within the table and at the right edge.
type junctions struct{ left, within, right string }

// The borders of upstream's result tables and of its plainer ones.
var (
	Box   = Borders{"│", junctions{"┌", "┬", "┐"}, junctions{"├", "┼", "┤"}, junctions{"└", "┴", "┘"}}
	ASCII = Borders{"|", pluses, pluses, pluses}

	pluses = junctions{"+", "+", "+"}
)

// A Table lays text out in columns, each as wide as its widest cell.
type Table struct {
	Borders Borders
	// Left lists the columns that are aligned left. The others are aligned right.
	Left []int
	// Groups, when set, lists the columns that have a bar before them, and puts a frame around the table.
	Groups []int
	// A nil row is a rule.
	rows [][]string
	// asides is keyed by position in rows.
	asides map[int]string
}

// Row adds a row. It may leave out the last columns.
func (t *Table) Row(cells ...string) { t.rows = append(t.rows, append([]string{}, cells...)) }

// Heading adds a row between two rules.
func (t *Table) Heading(cells ...string) {
	t.Rule()
	t.Row(cells...)
	t.Rule()
}

// Aside puts text to the right of the last row. It takes no part in the widths or
// the rules, so the columns stay as scripts know them.
func (t *Table) Aside(text string) {
	if t.asides == nil {
		t.asides = map[int]string{}
	}
	t.asides[len(t.rows)-1] = text
}

// Rule adds a horizontal line, which shows only when there are borders.
func (t *Table) Rule() {
	if t.Borders != (Borders{}) {
		t.rows = append(t.rows, nil)
	}
}

func (t *Table) String() string {
	widths := t.widths()
	var text strings.Builder
	for i, row := range t.rows {
		switch {
		case row != nil:
			text.WriteString(t.line(row, widths, t.asides[i]))
		case i == 0:
			text.WriteString(t.rule(widths, t.Borders.top))
		case i == len(t.rows)-1:
			text.WriteString(t.rule(widths, t.Borders.bottom))
		default:
			text.WriteString(t.rule(widths, t.Borders.middle))
		}
		text.WriteByte('\n')
	}
	return text.String()
}

func (t *Table) widths() []int {
	var widths []int
	for _, row := range t.rows {
		for column, cell := range row {
			if column == len(widths) {
				widths = append(widths, 0)
			}
			widths[column] = max(widths[column], utf8.RuneCountInString(cell))
		}
	}
	return widths
}

func (t *Table) line(row []string, widths []int, aside string) string {
	cells := make([]string, len(widths))
	copy(cells, row)
	for column, cell := range cells {
		padding := strings.Repeat(" ", widths[column]-utf8.RuneCountInString(cell))
		if slices.Contains(t.Left, column) {
			cells[column] = " " + cell + padding + " "
		} else {
			cells[column] = " " + padding + cell + " "
		}
	}
	if aside != "" {
		cells = append(cells, " "+aside)
	}
	bar := cmp.Or(t.Borders.bar, " ")
	return strings.TrimRight(t.join(cells, junctions{bar, bar, bar}, " "), " ")
}

func (t *Table) rule(widths []int, at junctions) string {
	dashes := make([]string, len(widths))
	for column, width := range widths {
		dashes[column] = strings.Repeat("-", width+2)
	}
	return t.join(dashes, at, "-")
}

// join puts a junction where the table has a bar, and filler where it has none.
func (t *Table) join(cells []string, at junctions, filler string) string {
	if t.Groups == nil {
		return filler + strings.Join(cells, at.within)
	}
	parts := make([]string, 2*len(cells))
	for column, cell := range cells {
		parts[2*column], parts[2*column+1] = filler, cell
	}
	for _, column := range t.Groups {
		if column < len(cells) {
			parts[2*column] = at.within
		}
	}
	return at.left + strings.Join(parts[1:], "") + at.right
}

// Hanging is like String for a framed table that ends with a rule, a row and a rule. That
// row hangs below the frame, from the given column on, which must have a bar before it.
func (t *Table) Hanging(column int) string {
	if t.Borders == (Borders{}) {
		return t.String()
	}
	edge := 0
	for _, width := range t.widths()[:column] {
		edge += len("| ") + width + len(" ")
	}
	lines := strings.Split(strings.TrimSuffix(t.String(), "\n"), "\n")
	last := lines[len(lines)-3:]
	above, row, below := []rune(last[0]), []rune(last[1]), []rune(last[2])
	indent := strings.Repeat(" ", edge)
	last[0] = string(below[:edge]) + string(above[edge:])
	last[1] = indent + string(row[edge:])
	last[2] = indent + t.Borders.bottom.left + string(below[edge+1:])
	return strings.Join(lines, "\n") + "\n"
}

func asciiTable(rows [][]string) *Table {
	table := &Table{Borders: ASCII, Left: []int{len(rows[0]) - 1}}
	table.Row(rows[0]...)
	table.Rule()
	for _, row := range rows[1:] {
		table.Row(row...)
	}
	return table
}
