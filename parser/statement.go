package parser

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-transferbench/transferbench/internal/textfile"
	"github.com/go-transferbench/transferbench/transfer"
)

const exampleTest = "1 4 (C0->C0->C0)"

// A statement is a test as written.
type statement struct {
	expressions []expression
	// ignored is a warning about the words after the stated number of transfers.
	ignored *problem
}

// An expression is a transfer as written, which wildcards and lists may make many.
type expression struct {
	src, dst     *end
	exe          *executor
	subExecutors int
	bytes        int64
	// These are offsets into the clean line. bytesAt is 0 where it has no size.
	srcAt, exeAt, dstAt, subExecutorsAt, bytesAt int
	// count is how many transfers it stands for on the machine.
	count int
	// pong is the second half of a ping-pong of so many laps.
	pong *expression
	laps int
}

// offsetOf returns where a part of the expression stands in the clean line.
func (e *expression) offsetOf(part transfer.Part, position int) int {
	switch {
	case part == transfer.PartSource:
		return e.srcAt + e.src.offsetOf(position)
	case part == transfer.PartExecutor:
		return e.exeAt
	case part == transfer.PartDestination:
		return e.dstAt + e.dst.offsetOf(position)
	case part == transfer.PartSubExecutors:
		return e.subExecutorsAt
	case part == transfer.PartBytes && e.bytesAt > 0:
		return e.bytesAt
	}
	return e.srcAt
}

// A lineParser reads one line after another.
type lineParser struct {
	vocabulary
	shapes shapes
	// words and expressions are those of the latest line, whose memory the next one takes over.
	words       []word
	expressions []expression

	clean    string
	count    int
	advanced bool
	// counts are the numbers before the first transfer, and unread the words after the latest.
	counts, unread []word
	// firstNumbers counts those of the first transfer that takes any.
	firstNumbers int
}

func newLineParser() *lineParser { return &lineParser{vocabulary: newVocabulary(), shapes: shapes{}} }

// parse reads a clean line. One that is no test has no expressions.
func (p *lineParser) parse(clean string) (statement, *problem) {
	if !hasContent(clean) {
		return statement{}, nil
	}
	p.clean, p.words, p.firstNumbers = clean, lex(p.words[:0], clean), 0
	if len(p.words) > maxLineWords {
		return statement{}, pastLimit(p.words[maxLineWords].Pos.Offset, "the line has more than %d words, which is the limit", maxLineWords)
	}
	if !meantAsTest(clean, p.words) {
		return statement{ignored: skippedProse(p.words)}, nil
	}
	if bad := p.readCount(); bad != nil {
		return statement{}, bad
	}
	if p.count == 0 {
		return statement{ignored: omission(problemAt(p.words[0].Pos.Offset, "the count of transfers is 0"), "the line is skipped")}, nil
	}
	p.markLaps()
	if bad := p.readCounts(); bad != nil {
		return statement{}, bad
	}
	for p.expressions = p.expressions[:0]; len(p.expressions) < p.count; {
		if len(p.unread) == 0 {
			return statement{}, problemAt(len(clean), "expected transfer %d of %d, found the end of the line", len(p.expressions)+1, p.count)
		}
		p.expressions = append(p.expressions, expression{})
		if bad := p.readExpression(&p.expressions[len(p.expressions)-1]); bad != nil {
			return statement{}, bad
		}
	}
	ignored, bad := p.readTail()
	return statement{expressions: p.expressions, ignored: ignored}, bad
}

func (p *lineParser) readExpression(expr *expression) *problem {
	next, bad := p.nextGroup()
	switch {
	case bad != nil:
		return bad
	case len(next.laps) > 0:
		return p.readPingPong(next, expr)
	}
	return p.readGroup(next, expr, p.readNumbers)
}

func (p *lineParser) nextGroup() (group, *problem) {
	next, bad := p.shapes.first(p.unread)
	p.unread = p.unread[next.length:]
	return next, bad
}

// readGroup reads a group, with a function for its numbers.
func (p *lineParser) readGroup(g group, expr *expression, numbers func(group, *expression) *problem) *problem {
	if bad := p.readRoute(g, expr); bad != nil {
		return bad
	}
	return cmp.Or(numbers(g, expr), p.checkBrackets(g))
}

// readCount reads the first word, whose sign decides the form of the line.
func (p *lineParser) readCount() *problem {
	first := p.words[0]
	if lead := strings.TrimLeft(p.clean[:first.Pos.Offset], "( "); lead != "" {
		return problemAt(first.Pos.Offset-len(lead),
			"expected the number of transfers, found %s; a minus sign goes right before it, and a comment begins with #", textfile.Quote(lead))
	}
	if beginsWithTransfer(p.words) {
		return problemAt(first.Pos.Offset,
			"the transfer has no counts; expected the number of transfers and of sub-executors before it, as in %s", exampleTest)
	}
	first.Value, p.advanced = strings.CutPrefix(first.Value, "-")
	var bad *problem
	p.count, bad = readNumber(first, "the number of transfers", maxTestTransfers)
	return bad
}

// readCounts takes the numbers that stand before the first transfer, and checks how many they are.
func (p *lineParser) readCounts() *problem {
	n := 1
	for n < len(p.words) && p.words[n].Type == numberWord {
		n++
	}
	counts := p.words[:n]
	p.counts, p.unread = counts, p.words[n:]
	switch {
	case p.advanced && len(counts) > 1:
		return problemAt(counts[1].Pos.Offset,
			"expected a source, found %s; after a negative count, each transfer ends with its own sub-executors", textfile.Quote(counts[1].Value))
	case !p.advanced && len(counts) < 2:
		bad := p.expected("the number of sub-executors", counts[0])
		if len(p.unread) == 0 {
			return bad
		}
		if first, _ := p.nextGroup(); len(first.numbers) > 0 {
			bad.message += "; for each transfer to have its own, begin the line with -" + strconv.Itoa(p.count)
		}
		return bad
	case len(counts) > 2:
		return p.expected("a source", counts[1])
	}
	return nil
}

// checkBrackets refuses brackets that group the words otherwise than their order
// does. "(G0 G1 G0 G2)" is not a sum, and the transfers after it would be misread.
func (p *lineParser) checkBrackets(g group) *problem {
	start := g.src.Pos.Offset
	if !strings.HasSuffix(strings.TrimRight(p.clean[:start], " "), "(") {
		return nil
	}
	length := strings.IndexAny(p.clean[start:], "()")
	if length < 0 || p.clean[start+length] == '(' {
		return nil
	}
	n, fourth := 0, word{}
	for _, w := range p.words[p.indexFrom(start):p.indexFrom(start+length)] {
		if w.Type != otherWord {
			continue
		}
		if n++; n == 4 {
			fourth = w
		}
	}
	switch {
	case n == 2:
		return problemAt(start+length, "expected a destination before the bracket closes")
	case n < 2, n%3 == 0:
		return nil
	}
	return strayWord(fourth, "the bracket to close")
}

// strayWord reports a word that follows a whole transfer.
func strayWord(w word, expected string) *problem {
	bad := problemAt(w.Pos.Offset, "expected %s after the transfer, found %s", expected, textfile.Quote(w.Value))
	if looksLikeLocation(w) {
		bad.message += "; several sources or destinations are joined with no space, as in G0G1"
	}
	return bad
}

// readRoute reads the source, executor and destination of a group.
func (p *lineParser) readRoute(g group, expr *expression) (bad *problem) {
	expr.srcAt, expr.exeAt, expr.dstAt = g.src.Pos.Offset, g.exe.Pos.Offset, g.dst.Pos.Offset
	if expr.src, bad = p.ends.read(g.src); bad != nil {
		return bad
	}
	if g.exe.Value == "" {
		return p.expected("an executor", g.src)
	}
	if expr.exe, bad = p.executors.read(g.exe); bad != nil {
		return bad
	}
	if g.dst.Value == "" {
		return p.expected("a destination", g.exe)
	}
	if expr.dst, bad = p.ends.read(g.dst); bad != nil {
		return bad
	}
	if len(expr.src.locations)+len(expr.dst.locations) == 0 {
		return problemAt(expr.srcAt, "both ends are null; expected a source to read or a destination to write")
	}
	if expr.exe.fromEnds && (!expr.src.isOneGPU() || !expr.dst.isOneGPU()) {
		return problemAt(expr.exeAt, "executor N without an index needs one GPU's memory at each end; otherwise name the GPUs, as in N0.1")
	}
	return nil
}

// readTail judges the words after the stated number of transfers. Prose is ignored with a warning, a
// further transfer is a surplus, and what looks like the rest of the last transfer is an error.
func (p *lineParser) readTail() (ignored, bad *problem) {
	if len(p.unread) == 0 {
		return nil, nil
	}
	at, tail := p.unread[0].Pos.Offset, p.unread
	isProse := func(w word) bool { return w.Type != numberWord && !looksLikeLocation(w) }
	switch surplus := findTransfer(tail); {
	case surplus >= 0 && !foreignComment.MatchString(p.clean[at:tail[surplus].Pos.Offset]):
		ignored = problemAt(tail[surplus].Pos.Offset,
			"the line has more transfers than the %d that its count says; raise the count, or put # before them", p.count)
		ignored.surplus = true
		return omission(ignored, "the rest of the line cannot run"), nil
	case slices.ContainsFunc(tail, isProse):
		ignored = problemAt(at, "expected the line to end, or # before a comment, found %s", textfile.Quote(p.clean[at:]))
	default:
		return nil, strayWord(tail[0], "the line to end")
	}
	return omission(ignored, "the rest of the line is ignored"), nil
}

// expected reports that something is missing after a word, and what stands there instead.
func (p *lineParser) expected(what string, after word) *problem {
	if next, ok := p.wordAfter(after); ok {
		return problemAt(next.Pos.Offset, "expected %s, found %s", what, textfile.Quote(next.Value))
	}
	return problemAt(endOf(after), "expected %s, found the end of the line", what)
}

func (p *lineParser) wordAfter(w word) (word, bool) {
	if i := p.indexFrom(endOf(w)); i < len(p.words) {
		return p.words[i], true
	}
	return word{}, false
}

// indexFrom returns the position of the first word that begins at or after an offset.
func (p *lineParser) indexFrom(offset int) int {
	i, _ := slices.BinarySearchFunc(p.words, offset, func(w word, offset int) int { return w.Pos.Offset - offset })
	return i
}
