package result

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/machine/fabric"
)

// SetPeak records the physical peak of a transfer's path, and how full that was.
func (t *Transfer) SetPeak(peak fabric.Peak) {
	if peak.GBps == 0 {
		return
	}
	t.PeakGBps, t.PeakPath = Known(peak.GBps), peak.Path
	if !t.GBps.known {
		return
	}
	t.PeakShare, t.AbovePeak = Known(peak.Utilization), peak.Utilization > 1 && !peak.Cached
	if peak.Transfers > 1 {
		t.PeakSharedBy = peak.Transfers
	}
}

// PeakShares says what fraction of their peaks some transfers reached, in a phrase for each path.
type PeakShares []pathShares

type pathShares struct {
	path        string
	peak        Number
	least, most float64
	// These bound the counts of transfers that shared the path. They are 0 for a path that was not shared.
	fewestUsers, mostUsers int
}

func (r *PeakShares) Add(transfers ...Transfer) {
	for _, t := range transfers {
		if !t.PeakShare.known {
			continue
		}
		share := t.PeakShare.value
		at := slices.IndexFunc(*r, func(p pathShares) bool {
			return p.path == t.PeakPath && p.peak == t.PeakGBps && (p.mostUsers > 0) == (t.PeakSharedBy > 0)
		})
		if at < 0 {
			at, *r = len(*r), append(*r, pathShares{t.PeakPath, t.PeakGBps, share, share, t.PeakSharedBy, t.PeakSharedBy})
		}
		p := &(*r)[at]
		p.least, p.most = min(p.least, share), max(p.most, share)
		p.fewestUsers, p.mostUsers = min(p.fewestUsers, t.PeakSharedBy), max(p.mostUsers, t.PeakSharedBy)
	}
}

func (r PeakShares) Phrases() (phrases []string) {
	for _, p := range r {
		phrase := fmt.Sprintf("%s of peak %s (%s)", fromTo("%.0f%%", 100*p.least, 100*p.most), p.peak.Text("%.1f"), p.path)
		if p.mostUsers > 0 {
			phrase += fmt.Sprintf(" by %s transfers together", fromTo("%d", p.fewestUsers, p.mostUsers))
		}
		phrases = append(phrases, phrase)
	}
	return phrases
}

// fromTo formats a range, or one number if both ends read the same.
func fromTo[T int | float64](format string, least, most T) string {
	return strings.Join(slices.Compact([]string{fmt.Sprintf(format, least), fmt.Sprintf(format, most)}), " to ")
}

// SharesOfPeak says what fraction of their peaks some transfers reached, such as "85% of peak 63.0 (PCIe 5 x16)".
func SharesOfPeak(transfers ...Transfer) []string {
	var r PeakShares
	r.Add(transfers...)
	return r.Phrases()
}

// positive returns a number for which 0 means unknown.
func positive[T int | float64](x T) Number { return Number{float64(x), x > 0} }
