package render

import (
	"github.com/go-transferbench/transferbench/internal/render/csv"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// Replay makes a saved result the whole of the output. Nothing may have been printed before.
// A preset's own view is not saved, so the text and the CSV have layouts that suit any.
func (w *Writer) Replay(doc *result.Document) {
	w.Doc, w.replayed = *doc, true
	for _, message := range doc.Warnings {
		w.Console.Warn(message)
	}
	for _, message := range doc.Errors {
		w.Console.Error(message)
	}
	for _, test := range doc.Tests {
		w.tally[test.Status]++
		w.loads.Add(test)
	}
	columns, rows := csv.SavedRows(doc)
	w.layout.Columns, w.layout.Bare = columns, doc.JudgesNothing() && !doc.DryRun
	w.Rows(rows...)
	if w.Wants(Text) {
		w.Print(text.Saved(doc, w.Style, w.layout.Bare, !settings.HideEnv.Get(w.values)))
	}
}
