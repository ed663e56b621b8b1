// Package page draws a result as one HTML file that has no script and fetches nothing.
//
// It knows shapes and not measurements: package html decides what a [Page] says.
// Every string is text, and reaches the file only through html/template's escaping.
package page

import (
	"embed"
	"html/template"
	"io"
	"sync"
)

//go:embed page.html style.css
var files embed.FS

// Most runs write no page, and need not parse it.
var layout = sync.OnceValue(func() *template.Template {
	return template.Must(template.ParseFS(files, "page.html", "style.css"))
})

// A Page is everything that is shown, from the top down. What is empty is left out.
type Page struct {
	Title string
	// Outcome is one word that styles the headline: pass, none, incomplete, or any other for a fault.
	Outcome, Headline string
	// Simulated is a notice that stands beside the headline.
	Simulated string
	Facts     []Fact
	Findings  List[Finding]
	// Leading tables come before the drawings, and Trailing ones after them, folded.
	Leading  []Table
	HeatMaps List[HeatMap]
	Curves   List[Curve]
	Diagram  *Diagram
	Trailing []Table
}

// Write writes the page.
func (p *Page) Write(w io.Writer) error { return layout().Execute(w, p) }

// A List holds the first of some things, and counts the rest so that the page can say so.
type List[T any] struct {
	Shown   []T
	LeftOut int
}

// Add adds an item, or only counts it if there are limit already.
func (l *List[T]) Add(item T, limit int) {
	if len(l.Shown) < limit {
		l.Shown = append(l.Shown, item)
	} else {
		l.LeftOut++
	}
}

// A Fact is a value with its name.
type Fact struct{ Name, Value string }

// A Finding is one part that needs attention.
type Finding struct {
	Heading, Message string
	Facts            []Fact
	Evidence         []string
	Advice, Command  string
}

// A Table is rows of text under a title.
type Table struct {
	Title   string
	Columns []string
	Rows    List[[]string]
}
