package sim

import (
	"math"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

const (
	// tableAlign is the alignment of Shares and Stamps.
	tableAlign = 16
	// lineBytes is the most that a move kernel handles word by word before it turns to wider loads.
	lineBytes = 128
)

// readShares reads a launch's table into shares and transfers, or returns the error that the kernel dies of.
func (l *moveLaunch) readShares() error {
	table, err := l.table()
	if err != nil {
		return err
	}
	bulk := l.function.entry == abi.BulkKernel
	var transfers []*moveTransfer
	byEnds := map[uint64]*moveTransfer{}
	l.shares = make([]share, len(table))
	for i := range table {
		row := &table[i]
		t := byEnds[row.Ends]
		if t == nil {
			t = &moveTransfer{shares: make([]int, 0, min(int(row.Team), len(table)))}
			byEnds[row.Ends], transfers = t, append(transfers, t)
		}
		if t.unfinished > 0 && !sameShape(row, &table[t.shares[0]]) {
			return because(cu.ErrLaunchFailed, "shares %d and %d have the same Ends, but not as many of them", t.shares[0], i)
		}
		if row.Bytes > 0 && (row.Unroll < 1 || int(row.Unroll) > l.depth) {
			return because(cu.ErrLaunchFailed, "share %d asks %s to unroll %d times", i, l.function.entry, row.Unroll)
		}
		if ring := int(row.Unroll) * int(row.TeamStride) * abi.BulkUnit; bulk && (row.Unroll < 2 || ring == 0 || ring > l.grid.SharedBytes) {
			return because(cu.ErrIllegalAddress, "share %d has %d stages of %d bytes in all, in %d of shared memory", i, row.Unroll, ring, l.grid.SharedBytes)
		}
		l.shares[i].transfer = t
		t.shares, t.unfinished = append(t.shares, i), t.unfinished+1
	}
	for _, t := range transfers {
		if err := checkRanks(table, t.shares); err != nil {
			return err
		}
		if err := l.readTransfer(t, table); err != nil {
			return err
		}
	}
	l.unfinished = len(transfers)
	return nil
}

// table returns a share for each sub-executor.
func (l *moveLaunch) table() (table []abi.BlockWork, err error) {
	p := &l.params
	if p.WorkList != 0 {
		table, err = array[abi.BlockWork](l.primary, p.WorkList, int(p.Count), tableAlign)
	} else {
		table = slices.Repeat([]abi.BlockWork{p.Common}, int(p.Count))
		for i := range table {
			table[i].Rank = uint32(i)
		}
	}
	if err != nil || !strings.Contains(l.function.entry, abi.ShortCopySuffix) {
		return table, err
	}
	stamped := strings.HasSuffix(l.function.entry, abi.StampedCopySuffix)
	beyondIt := func(s abi.BlockWork) bool {
		return s.Sources != 1 || s.Destinations != 1 || s.Offset != 0 || (s.Src|s.Dst|s.Bytes)%abi.BulkUnit != 0 || s.Bytes > math.MaxInt32
	}
	if stamped != (p.WorkList != 0) || stamped != (p.Stamps != 0) || p.Repeats != 1 || slices.ContainsFunc(table, beyondIt) {
		return nil, l.misused("work that is not its kind of plain copy")
	}
	return table, nil
}

func sameShape(a, b *abi.BlockWork) bool {
	return a.Sources == b.Sources && a.Destinations == b.Destinations
}

// checkRanks fails unless the shares of a transfer make up whole teams.
func checkRanks(table []abi.BlockWork, shares []int) error {
	members := map[uint32][]int{} // by size of team, then rank
	for _, i := range shares {
		row := &table[i]
		if row.Rank >= row.Team || int(row.Team) > len(shares) {
			return because(cu.ErrLaunchFailed, "share %d is member %d of a team of %d, in a transfer of %d shares", i, row.Rank, row.Team, len(shares))
		}
		ranks := members[row.Team]
		if ranks == nil {
			ranks = make([]int, row.Team)
			members[row.Team] = ranks
		}
		ranks[row.Rank]++
	}
	for _, ranks := range members {
		if slices.Min(ranks) != slices.Max(ranks) {
			return because(cu.ErrLaunchFailed, "the ranks of the transfer of share %d do not cover its team", shares[0])
		}
	}
	return nil
}

// readTransfer gives each share its cargo, and the transfer the route of the first that has data.
func (l *moveLaunch) readTransfer(t *moveTransfer, table []abi.BlockWork) error {
	r := route{exe: &l.gpu.place, by: loadsAndStores}
	var (
		ends   []view
		endsOf *abi.BlockWork
	)
	for _, i := range t.shares {
		row := &table[i]
		if row.Bytes == 0 {
			continue
		}
		if endsOf == nil || row.Src != endsOf.Src || row.Dst != endsOf.Dst {
			var err error
			if ends, err = l.endsOf(row); err != nil {
				return err
			}
			if endsOf == nil {
				r.src, r.dst = ends[:row.Sources], ends[row.Sources:]
			}
			endsOf = row
		}
		c := cargo{ends[:row.Sources], ends[row.Sources:], int64(row.Offset), int64(row.Bytes), int64(row.Rank), int64(row.Team)}
		if err := l.checkAccess(ends, &c); err != nil {
			return err
		}
		l.shares[i].cargo = c
	}
	t.shipment = l.m.ship(r)
	return nil
}

// endsOf returns a share's sources and then its destinations, without its Offset.
func (l *moveLaunch) endsOf(row *abi.BlockWork) ([]view, error) {
	addresses := make([]uint64, int(row.Sources)+int(row.Destinations))
	if row.Sources > 1 || row.Destinations > 1 {
		listed, err := array[uint64](l.primary, row.Ends, len(addresses), 8)
		if err != nil {
			return nil, err
		}
		copy(addresses, listed)
	}
	if row.Sources > 0 {
		addresses[0] = row.Src
	}
	if row.Destinations > 0 {
		addresses[row.Sources] = row.Dst
	}
	ends := make([]view, len(addresses))
	for i, addr := range addresses {
		v, err := l.touch(addr+row.Offset, int64(row.Bytes), wordBytes)
		if err != nil {
			return nil, err
		}
		ends[i] = v.plus(-int64(row.Offset))
	}
	return ends, nil
}

// checkAccess fails unless a cargo lies within reach in all its buffers, and alike enough for loads of one width.
func (l *moveLaunch) checkAccess(ends []view, c *cargo) error {
	for _, v := range ends {
		at := v.plus(c.offset)
		switch {
		case !l.reaches(at, c.bytes):
			return because(cu.ErrIllegalAddress, "the %d bytes at %#x run out of their allocation", c.bytes, at.address())
		case (c.offset|c.bytes)%wordBytes != 0, c.bytes >= lineBytes+int64(l.loadBytes) && (v.address()-ends[0].address())%l.loadBytes != 0:
			return because(cu.ErrMisalignedAddress, "%s cannot move %d bytes at both %#x and %#x", l.function.entry, c.bytes, ends[0].plus(c.offset).address(), at.address())
		}
	}
	return nil
}
