package parser

import (
	"slices"

	"github.com/go-transferbench/transferbench/transfer"
)

// absent is the value of a rank or subindex that was not written.
const absent = -1

var (
	onlyAbsent = only(absent)
	onlyZero   = only(0)
)

// An axis is the values that one field of an expression takes.
type axis struct {
	values set
	// dependent takes the place of values for a wildcard that depends on the fields before it.
	dependent *dependentWildcard
}

// A dependentWildcard is a wildcard whose values differ from rank to rank, or from GPU to GPU.
type dependentWildcard struct {
	// poolFor also returns the rank that the pool belongs to.
	poolFor func(chosen []int) (pool, int)
	// wildcard is as a message names it, and at is the offset of its location in the line.
	wildcard string
	at       int
}

// A match is the values that each field of an expression takes on a machine.
type match struct {
	notation transfer.Notation
	// axes run from the slowest-changing field to the fastest: the implied rank; the
	// rank and index of each source, then of each destination; and the executor's
	// rank, index, slot, subindex and second slot. Those of a ping-pong's second half follow.
	axes []axis
	// nothing is the first wildcard that was found to match nothing, on some rank or on all.
	nothing *problem
	// driverFailed reports that a wildcard matched no GPU because of a failed driver.
	driverFailed bool
	// notes are warnings to give once a file.
	notes []*problem
}

// A rankOf is where to find the rank of a location, once the axes before it have their values.
type rankOf struct {
	// axis holds the rank. Where it is absent, the rank is the implied one.
	axis int
	// other marks the rank that a networked executor on that axis sends to or, from the destination's,
	// reads from. src and dst are then the axes of the ends' first ranks, or 0 for a null end.
	other    bool
	src, dst int
}

func (r rankOf) in(chosen []int) int {
	at := func(axis int) int {
		if chosen[axis] == absent {
			return chosen[0]
		}
		return chosen[axis]
	}
	switch {
	case r.other && r.src != 0 && at(r.src) != at(r.axis):
		return at(r.src)
	case r.other && r.dst != 0:
		return at(r.dst)
	}
	return at(r.axis)
}

// add adds the axis of a field: its values, or all for a wildcard, or omitted.
func (m *match) add(f field, all, omitted set) {
	values := omitted
	if f.wildcard {
		values = all
	} else if f.written() {
		values = f.values
	}
	m.axes = append(m.axes, axis{values: values})
}

// addUnwritten adds the axis of a field that plays no part.
func (m *match) addUnwritten() { m.axes = append(m.axes, axis{values: onlyAbsent}) }

// addIndex adds the axis of an index whose wildcard draws on the pool of some rank.
// at is the offset of its location in the line.
func (m *match) addIndex(index field, from *pools, rank rankOf, letter byte, at int) {
	first := from.on(0)
	m.add(index, first.indices, onlyAbsent)
	switch {
	case !index.wildcard:
		return
	case !from.even:
		m.axes[len(m.axes)-1] = axis{dependent: &dependentWildcard{wildcard: string(letter) + "*", at: at, poolFor: func(chosen []int) (pool, int) {
			return from.on(rank.in(chosen)), rank.in(chosen)
		}}}
	case first.indices == nil:
		m.driverFailed = m.driverFailed || slices.ContainsFunc(from.byRank, func(p pool) bool { return p.driverFailed })
		if m.nothing == nil {
			m.nothing = &problem{offset: at, message: string(letter) + "* matches nothing: " + first.whyEmpty}
		}
		return
	}
	if from.leftOut != "" {
		m.notes = append(m.notes, &problem{offset: at, message: from.leftOut})
	}
}

// count returns the number of transfers, and that with the combinations added in which a wildcard
// matches nothing. It stops counting once that is past the limit, and lists no transfer.
func (m *match) count() (transfers, combinations int) {
	combinations, uneven := 1, false
	for _, a := range m.axes {
		if a.dependent != nil {
			uneven = true
		} else {
			combinations = min(combinations*a.values.size(), maxTestTransfers+1)
		}
	}
	if !uneven || combinations == 0 || combinations > maxTestTransfers {
		return combinations, combinations
	}
	combinations = 0
	for values := range m.choices {
		if values != nil {
			transfers++
		}
		if combinations++; combinations > maxTestTransfers {
			break
		}
	}
	return transfers, combinations
}

// choices yields every choice of one value from each axis, the last changing fastest, and nil
// where a wildcard matches nothing. No other axis may be empty. The slice is reused.
func (m *match) choices(yield func([]int) bool) {
	chosen := make([]int, len(m.axes))
	var choose func(i int) bool
	choose = func(i int) bool {
		if i == len(m.axes) {
			return yield(chosen)
		}
		values := m.valuesOf(&m.axes[i], chosen)
		if values == nil {
			return yield(nil)
		}
		for _, each := range values {
			for chosen[i] = each.first; chosen[i] <= each.last; chosen[i]++ {
				if !choose(i + 1) {
					return false
				}
			}
		}
		return true
	}
	choose(0)
}

func (m *match) valuesOf(a *axis, chosen []int) set {
	if a.dependent == nil {
		return a.values
	}
	from, rank := a.dependent.poolFor(chosen)
	m.driverFailed = m.driverFailed || from.driverFailed
	if from.indices == nil && m.nothing == nil {
		where := ""
		if m.notation == transfer.SeveralRanks {
			where = " on " + m.notation.Rank(rank)
		}
		m.nothing = problemAt(a.dependent.at, "%s matches nothing%s: %s", a.dependent.wildcard, where, from.whyEmpty)
	}
	return from.indices
}
