package parser

import (
	"cmp"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-transferbench/transferbench/internal/bytesize"
	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/internal/textfile"
)

// readNumbers reads the sub-executors and the size of a group.
func (p *lineParser) readNumbers(g group, expr *expression) (bad *problem) {
	numbers := g.numbers
	if !p.advanced {
		if len(numbers) > 0 {
			return problemAt(numbers[0].Pos.Offset,
				"expected no number after the destination, found %s; for a transfer to have its own sub-executors and size, write -1 (C0->C0->C0 4 64M)",
				textfile.Quote(numbers[0].Value))
		}
		numbers = p.counts[1:]
	}
	if len(numbers) == 0 {
		return p.expected("the number of sub-executors", g.dst)
	}
	expr.subExecutorsAt = numbers[0].Pos.Offset
	expr.subExecutors, bad = readNumber(numbers[0], "the number of sub-executors", limits.MaxSubExecutors)
	if bad != nil || !p.advanced {
		return bad
	}

	p.firstNumbers = cmp.Or(p.firstNumbers, len(numbers))
	switch sized := p.firstNumbers > 1; {
	case len(numbers) > 2:
		return problemAt(numbers[2].Pos.Offset, "expected the transfer to end after its size, found %s", textfile.Quote(numbers[2].Value))
	case sized && len(numbers) == 1:
		return p.expected("a size, as the first transfer has one (0 takes the command line's)", numbers[0])
	case !sized && len(numbers) == 2:
		return problemAt(numbers[1].Pos.Offset,
			"expected no size, as the first transfer has none, found %s; give each a size, where 0 takes the command line's", textfile.Quote(numbers[1].Value))
	case sized:
		return p.readSize(numbers[1], expr)
	}
	return nil
}

var likeUnit = regexp.MustCompile(`(?i)^[KMGT](I?B|I?BYTES?)?$`)

func (p *lineParser) readSize(size word, expr *expression) *problem {
	if next, ok := p.wordAfter(size); ok && likeUnit.MatchString(next.Value) {
		return problemAt(next.Pos.Offset, "expected no space between a size and its unit, as in 64M")
	}
	bytes, err := bytesize.Parse(size.Value)
	if err != nil {
		return &problem{offset: size.Pos.Offset, message: err.Error(), limit: errors.Is(err, bytesize.ErrTooLarge)}
	}
	expr.bytes, expr.bytesAt = bytes, size.Pos.Offset
	return nil
}

// readNumber reads a whole number from 0 to limit. It is decimal even with a leading zero.
func readNumber(w word, what string, limit int) (int, *problem) {
	digits := strings.TrimPrefix(w.Value, "+")
	n, err := strconv.ParseUint(digits, 10, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return 0, problemAt(w.Pos.Offset, "expected %s, a whole number from 0 up, found %s", what, textfile.Quote(w.Value))
	case err != nil || n > uint64(limit):
		return 0, pastLimit(w.Pos.Offset, "expected %s, at most %d, found %s", what, limit, textfile.Quote(w.Value))
	}
	return int(n), nil
}
