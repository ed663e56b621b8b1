package text

import (
	"fmt"
	"strings"

	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/result"
)

// The most lines of footnotes, and the most subjects in each.
const (
	maxFootnotes        = 12
	maxFootnoteSubjects = 4
)

// Footnotes gathers what the bare numbers of a matrix leave out: why cells are
// empty, which measurements need a caveat, and how they compare with their peaks.
type Footnotes struct {
	notes    []string
	subjects map[string][]string
	// noted has each note with each of its subjects.
	noted   map[[2]string]bool
	reached result.PeakShares
}

// Add notes the skips, failures and caveats of a test.
func (f *Footnotes) Add(test result.Test) {
	f.reached.Add(test.Transfers...)
	for _, t := range test.Transfers {
		f.outcome(t.Route(), t.Status, t.Reason, result.Caveats(t))
	}
	for _, w := range test.Workloads {
		f.outcome(w.Name+" on "+w.Exe.String(), w.Status, w.Reason, w.Caveats())
	}
}

// AddAs is like Add for a table whose tests are not told apart by their routes.
func (f *Footnotes) AddAs(subject string, test result.Test) {
	f.reached.Add(test.Transfers...)
	var all []string
	for _, t := range test.Transfers {
		all = append(all, result.Caveats(t)...)
	}
	for _, w := range test.Workloads {
		all = append(all, w.Caveats()...)
	}
	f.outcome(subject, test.Status, test.Reason, all)
}

func (f *Footnotes) outcome(subject string, status result.Status, reason string, caveats []string) {
	switch status {
	case result.Skipped:
		f.Note("N/A, because "+reason, subject)
	case result.Failed:
		f.Note("FAILED, because "+reason, subject)
	default:
		for _, caveat := range caveats {
			f.Note(caveat, subject)
		}
	}
}

// Note says something of a subject, such as a route. Subjects with the same note share a line.
func (f *Footnotes) Note(note, subject string) {
	if f.subjects == nil {
		f.subjects, f.noted = map[string][]string{}, map[[2]string]bool{}
	}
	subjects, seen := f.subjects[note]
	if !seen {
		f.notes = append(f.notes, note)
	}
	if key := [2]string{note, subject}; !f.noted[key] {
		f.noted[key], f.subjects[note] = true, append(subjects, subject)
	}
}

func (f *Footnotes) String() string { return f.Notes() + f.Reached() }

// Reached returns a line for each path, with the fraction of its peak that the transfers reached.
func (f *Footnotes) Reached() string {
	var text strings.Builder
	for _, phrase := range f.reached.Phrases() {
		fmt.Fprintf(&text, "Reached %s\n", phrase)
	}
	return text.String()
}

// Notes returns the lines on empty cells and caveats.
func (f *Footnotes) Notes() string {
	var text strings.Builder
	for _, note := range f.notes[:min(len(f.notes), maxFootnotes)] {
		fmt.Fprintf(&text, "* %s: %s\n", firstOf(f.subjects[note], maxFootnoteSubjects), note)
	}
	if more := len(f.notes) - maxFootnotes; more > 0 {
		fmt.Fprintf(&text, "* %s; JSON has them all\n", plural.Count(more, "more note"))
	}
	return text.String()
}

// AddOverlap notes why a fraction is missing.
func (f *Footnotes) AddOverlap(o result.Overlap) {
	f.outcome(o.Route+" under "+o.Workload, o.Status, o.Reason, nil)
}
