package parser

import (
	"regexp"
	"slices"

	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/internal/textfile"
)

// likeSource allows any index, unlike likeLocation: the line is already known not to be prose.
var likeSource = regexp.MustCompile(`(?i)^(R\d+)?(N$|[A-Z][\d*\[])`)

// markLaps finds the words that join the halves of a ping-pong. In an advanced line, a
// number with a plus sign that no transfer follows is still a count or a size.
func (p *lineParser) markLaps() {
	first := slices.IndexFunc(p.words, func(w word) bool { return w.Type == otherWord })
	for i, w := range p.words {
		if first < 0 || i <= first || w.Value[0] != '+' {
			continue
		}
		last := i == len(p.words)-1
		if w.Value == "+" || last && !p.advanced && w.Type == numberWord || !last && likeSource.MatchString(p.words[i+1].Value) {
			p.words[i].Type = lapsWord
		}
	}
}

// readPingPong reads a group that ends in laps, and the group after it.
func (p *lineParser) readPingPong(ping group, expr *expression) (bad *problem) {
	if bad := p.readGroup(ping, expr, refuseNumbers); bad != nil {
		return bad
	}
	laps := ping.laps[0]
	if expr.laps = 1; laps.Value != "+" {
		if expr.laps, bad = readNumber(laps, "the number of laps", limits.MaxLaps); bad != nil {
			return bad
		}
	}
	switch {
	case expr.laps == 0:
		return problemAt(laps.Pos.Offset, "expected at least one lap, found %s", textfile.Quote(laps.Value))
	case len(ping.laps) > 1, len(p.unread) == 0:
		bad = p.expected("the second half of the ping-pong", laps)
		bad.message += "; write it as in (N G0 G1) +1000 (N G1 G0)"
		return bad
	}
	pong, bad := p.nextGroup()
	switch {
	case bad != nil:
		return bad
	case len(pong.laps) > 0:
		return problemAt(pong.laps[0].Pos.Offset, "expected the ping-pong to end after its second half, found %s", textfile.Quote(pong.laps[0].Value))
	}
	expr.pong = &expression{}
	return p.readGroup(pong, expr.pong, refuseNumbers)
}

func refuseNumbers(g group, _ *expression) *problem {
	if len(g.numbers) == 0 {
		return nil
	}
	return problemAt(g.numbers[0].Pos.Offset,
		"expected no number after the destination, found %s; a half of a ping-pong has no sub-executors and no size", textfile.Quote(g.numbers[0].Value))
}

// buffers counts the sources and destinations of one transfer that the expression stands for.
func (e *expression) buffers() int {
	count := len(e.src.locations) + len(e.dst.locations)
	if e.pong != nil {
		count += e.pong.buffers()
	}
	return count
}
