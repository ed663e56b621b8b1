package workload

import (
	"context"
	"slices"
)

// A product is the reference for a matrix whose elements each come from two vectors of T.
type product[T any] struct {
	*audit
	width int64
	// depth is the length of a vector. The row and column functions generate one.
	depth       int
	row, column func(into []T, i int64)
	dot         func(row, column []T) float64
	slack       float64
	// generateCost and dotCost are for each T.
	generateCost, dotCost float64
}

// A patch is a rectangle of the output.
type patch struct{ rows, columns stretch }

// A lattice is the elements where some rows cross some columns.
type lattice struct{ rows, columns []int64 }

// every returns a lattice with an element in each tile of so many rows and columns, the corners, and some of each edge.
func (p patch) every(rows, columns int64) lattice {
	return lattice{scatter(p.rows, rows), scatter(p.columns, columns)}
}

// check covers all that exists if the budget allows, and otherwise the finest lattice that it does.
// If that is right and the check is a full one, screen may name patches to cover as well.
func (p *product[T]) check(ctx context.Context, screen func(context.Context, *product[T]) ([]patch, error)) error {
	var lattices []lattice
	patches, whole, screens := p.patches(), true, !p.Brief && p.complete()
	for _, each := range patches {
		rows, columns := p.strides(each, p.budget/float64(len(patches)))
		if rows*columns > 1 && screens {
			rows, columns = p.strides(each, p.budget/3) // The rest is for the screen.
		}
		lattices, whole = append(lattices, each.every(rows, columns)), whole && rows*columns == 1
	}
	if err := p.cover(ctx, lattices); err != nil || whole || p.wrong > 0 || !screens {
		return err
	}
	suspects, err := screen(ctx, p)
	if err != nil || len(suspects) == 0 {
		return err
	}
	lattices, p.checked = nil, 0 // Else some elements would count twice.
	for _, suspect := range suspects {
		lattices = append(lattices, suspect.every(1, 1))
	}
	return p.cover(ctx, lattices)
}

// patches cuts each part that exists into the end of a row, whole rows, and the start of a row.
func (p *product[T]) patches() (patches []patch) {
	for _, part := range p.parts {
		for part.count() > 0 {
			row, column := part.from/p.width, part.from%p.width
			next := patch{stretch{row, row + 1}, stretch{column, min(p.width, column+part.count())}}
			if next.columns.count() == p.width {
				next.rows.to = part.to / p.width
			}
			patches = append(patches, next)
			part.from += next.rows.count() * next.columns.count()
		}
	}
	return patches
}

// side is how many rows, and how many columns, one core holds the vectors of.
func (p *product[T]) side() int { return min(max(1<<19/p.depth, 4), 1024) }

// strides returns the smallest tile, with sides that are powers of two, of which a budget affords one element each.
func (p *product[T]) strides(of patch, budget float64) (rowStride, columnStride int64) {
	const compareCost, byteCost, placeCost = 6, 0.25, 1000
	for rowStride, columnStride = 1, 1; ; {
		rows, columns := float64((of.rows.count()-1)/rowStride+1), float64((of.columns.count()-1)/columnStride+1)
		vectors := rows + columns + 2*rows*columns/float64(p.side())
		read := rows * min(float64(of.columns.count()*p.size), columns*readAheadBytes)
		// placeCost keeps the lists of rows and columns to some megabytes.
		cost := (vectors*p.generateCost+rows*columns*p.dotCost)*float64(p.depth) + rows*columns*compareCost + read*byteCost + (rows+columns)*placeCost
		switch {
		case cost <= budget || rows*columns == 1:
			return rowStride, columnStride
		case rows >= columns:
			rowStride *= 2
		default:
			columnStride *= 2
		}
	}
}

// cover checks every element of the lattices.
func (p *product[T]) cover(ctx context.Context, lattices []lattice) error {
	var jobs []lattice
	for _, l := range lattices {
		for rows := range slices.Chunk(l.rows, p.side()) {
			for columns := range slices.Chunk(l.columns, p.side()) {
				jobs = append(jobs, lattice{rows, columns})
			}
		}
	}
	return p.inParallel(ctx, len(jobs), func(u *auditor) func(int) {
		row := make([]T, p.depth)
		var columns []T
		return func(job int) {
			l := jobs[job]
			// Reading ahead is of use only if it reaches the next row of the lattice.
			sparseRows := (l.rows[len(l.rows)-1]-l.rows[0])*p.width*p.size >= int64(len(l.rows))*readAheadBytes/2
			columns = slices.Grow(columns[:0], len(l.columns)*p.depth)
			for n, j := range l.columns {
				p.column(columns[n*p.depth:(n+1)*p.depth], j)
			}
			for _, i := range l.rows {
				p.row(row, i)
				if span := (stretch{i*p.width + l.columns[0], i*p.width + l.columns[len(l.columns)-1] + 1}); sparseRows && span.count()*p.size < readAheadBytes {
					u.upcoming = span
				}
				for n, j := range l.columns {
					u.expect(i*p.width+j, p.dot(row, columns[n*p.depth:(n+1)*p.depth]), p.slack)
				}
			}
		}
	})
}
