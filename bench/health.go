package main

import (
	"fmt"
	"path/filepath"
)

// health counts the false alarms on a GPU that is taken to be healthy.
func (b *bench) health() []row {
	const acceptances, checks = 5, 10
	alarms := func(count int, args func(i int) []string) samples {
		if err := b.ours.ready(); err != nil {
			return samples{err: err}
		}
		raised := 0.0
		for i := range count {
			if out, err := b.run(&b.ours, args(i)...); err != nil {
				raised++
				b.notes = append(b.notes, fmt.Sprintf("`%s` ended with %q", args(i)[0], lastLine(out.stdout)))
			}
		}
		return once(raised, b.ctx.Err())
	}
	saved := func(i int) string { return filepath.Join(b.dir, fmt.Sprintf("health%d.json", i)) }
	return []row{
		{fmt.Sprintf("`healthcheck --level acceptance`: runs of %d that do not pass", acceptances), objects, atMost(0),
			alarms(acceptances, func(int) []string { return []string{"healthcheck", "--level", "acceptance"} }), nil},
		{fmt.Sprintf("`healthcheck`: runs of %d that do not pass", checks), objects, atMost(0),
			alarms(checks, func(i int) []string { return []string{"healthcheck", "--output", saved(i)} }), nil},
		{"`compare` of each later one with the first: those that do not pass", objects, atMost(0),
			alarms(checks-1, func(i int) []string { return []string{"compare", saved(0), saved(i + 1)} }), nil},
		{fmt.Sprintf("`healthcheck --baseline` with the first: runs of %d that do not pass", checks-1), objects, atMost(0),
			alarms(checks-1, func(int) []string { return []string{"healthcheck", "--baseline", saved(0)} }), nil},
	}
}
