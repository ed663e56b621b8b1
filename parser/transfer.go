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

// readTransfer reads one transfer or ping-pong of the current line.
func (p *lineParser) readTransfer(syntax *transferSyntax, expr *expression) (bad *problem) {
	if len(syntax.Pongs) == 0 {
		return p.readRoute(&syntax.Route, expr, p.readNumbers)
	}
	if bad := p.readRoute(&syntax.Route, expr, p.refuseNumbers); bad != nil {
		return bad
	}
	pong := syntax.Pongs[0]
	expr.laps = 1
	if laps := p.words[pong.Laps]; laps.Value != "+" {
		expr.laps, bad = readNumber(laps, "the number of laps", limits.MaxLaps)
	}
	switch {
	case bad != nil:
		return bad
	case expr.laps == 0:
		return p.expected(pong.Laps, "at least one lap")
	case len(pong.Spare) > 0, pong.Route == nil:
		return p.expected(pong.Laps+1, "the second half of the ping-pong").advise("write it as in (N G0 G1) +1000 (N G1 G0)")
	case len(syntax.Pongs) > 1:
		return p.expected(syntax.Pongs[1].Laps, "the ping-pong to end after its second half")
	}
	expr.pong = &expression{}
	return p.readRoute(pong.Route, expr.pong, p.refuseNumbers)
}

// readRoute reads a source, an executor and a destination, and leaves the numbers after them to a function.
func (p *lineParser) readRoute(route *routeSyntax, expr *expression, numbers func(*routeSyntax, *expression) *problem) (bad *problem) {
	expr.srcAt, expr.exeAt, expr.dstAt = p.offset(route.Src), p.offset(route.Exe), p.offset(route.Dst)
	if expr.src, bad = p.ends.read(p.words[route.Src]); bad != nil {
		return bad
	}
	if route.Exe == 0 {
		return p.expected(route.Src+1, "an executor")
	}
	if expr.exe, bad = p.executors.read(p.words[route.Exe]); bad != nil {
		return bad
	}
	if route.Dst == 0 {
		return p.expected(route.Exe+1, "a destination")
	}
	if expr.dst, bad = p.ends.read(p.words[route.Dst]); bad != nil {
		return bad
	}
	if len(expr.src.locations)+len(expr.dst.locations) == 0 {
		return problemAt(expr.srcAt, "both ends are null; expected a source to read or a destination to write")
	}
	if expr.exe.fromEnds && (!expr.src.isOneGPU() || !expr.dst.isOneGPU()) {
		return problemAt(expr.exeAt, "executor N without an index needs one GPU's memory at each end; otherwise name the GPUs, as in N0.1")
	}
	return cmp.Or(numbers(route, expr), p.checkBrackets(route))
}

// checkBrackets refuses brackets that group the words otherwise than their order
// does. "(G0 G1 G0 G2)" is not a sum, and the transfers after it would be misread.
func (p *lineParser) checkBrackets(route *routeSyntax) *problem {
	start := p.offset(route.Src)
	if !strings.HasSuffix(strings.TrimRight(p.clean[:start], " "), "(") {
		return nil
	}
	length := strings.IndexAny(p.clean[start:], "()")
	if length < 0 || p.clean[start+length] == '(' {
		return nil
	}
	locations, fourth := 0, word{}
	for i := route.Src; i < len(p.words) && p.offset(i) < start+length; i++ {
		if p.words[i].Type == otherWord {
			locations++
			if locations == 4 {
				fourth = p.words[i]
			}
		}
	}
	switch {
	case locations == 2:
		return problemAt(start+length, "expected a destination before the bracket closes")
	case locations < 2, locations%3 == 0:
		return nil
	}
	return strayWord(fourth, "the bracket to close")
}

// refuseNumbers takes the place of readNumbers for a half of a ping-pong.
func (p *lineParser) refuseNumbers(route *routeSyntax, _ *expression) *problem {
	if len(route.Numbers) == 0 {
		return nil
	}
	return p.expected(route.Dst+1, "no number after the destination").advise("a half of a ping-pong has no sub-executors and no size")
}

// readNumbers reads the sub-executors and the size of a transfer.
func (p *lineParser) readNumbers(route *routeSyntax, expr *expression) (bad *problem) {
	numbers, subExecutors := len(route.Numbers), route.Dst+1
	switch {
	case p.advanced && numbers == 0:
		return p.expected(route.Dst+1, "the number of sub-executors")
	case !p.advanced && numbers > 0:
		return p.expected(route.Dst+1, "no number after the destination").
			advise("for a transfer to have its own sub-executors and size, write -1 (C0->C0->C0 4 64M)")
	case !p.advanced:
		subExecutors = 1 // the word after the count
	}
	expr.subExecutorsAt = p.offset(subExecutors)
	expr.subExecutors, bad = readNumber(p.words[subExecutors], "the number of sub-executors", limits.MaxSubExecutors)
	if bad != nil || !p.advanced {
		return bad
	}

	p.firstNumbers = cmp.Or(p.firstNumbers, numbers)
	switch size, sized := subExecutors+1, p.firstNumbers > 1; {
	case numbers > 2:
		return p.expected(size+1, "the transfer to end after its size")
	case sized && numbers == 1:
		return p.expected(size, "a size, as the first transfer has one (0 takes the command line's)")
	case !sized && numbers == 2:
		return p.expected(size, "no size, as the first transfer has none").advise("give each a size, where 0 takes the command line's")
	case sized:
		return p.readSize(size, expr)
	}
	return nil
}

var likeUnit = regexp.MustCompile(`(?i)^[KMGT](I?B|I?BYTES?)?$`)

func (p *lineParser) readSize(position int, expr *expression) *problem {
	if next := position + 1; next < len(p.words) && likeUnit.MatchString(p.words[next].Value) {
		return problemAt(p.offset(next), "expected no space between a size and its unit, as in 64M")
	}
	bytes, err := bytesize.Parse(p.words[position].Value)
	if err != nil {
		return &problem{offset: p.offset(position), message: err.Error(), limit: errors.Is(err, bytesize.ErrTooLarge)}
	}
	expr.bytes, expr.bytesAt = bytes, p.offset(position)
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
