package parser

import (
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

// buffers counts the sources and destinations of one transfer that the expression stands for.
func (e *expression) buffers() int {
	count := len(e.src.locations) + len(e.dst.locations)
	if e.pong != nil {
		count += e.pong.buffers()
	}
	return count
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

// A lineParser gives meaning to the syntax of one line after another.
type lineParser struct {
	ends      memo[end]
	executors memo[executor]
	syntaxes  syntaxCache
	// words and expressions are those of the latest line, whose memory the next one takes over.
	words       []word
	expressions []expression

	clean string
	count int
	// advanced reports a negative count, after which each transfer has its own numbers.
	advanced bool
	// firstNumbers counts the numbers of the first transfer that takes any.
	firstNumbers int
}

func newLineParser() *lineParser {
	return &lineParser{ends: newMemo(parseEnd), executors: newMemo(parseExecutor)}
}

// parse reads a clean line. One that is no test has no expressions.
func (p *lineParser) parse(clean string) (statement, *problem) {
	if !hasContent(clean) {
		return statement{}, nil
	}
	p.clean, p.words, p.firstNumbers = clean, lex(p.words[:0], clean), 0
	if len(p.words) > maxLineWords {
		return statement{}, pastLimit(p.offset(maxLineWords), "the line has more than %d words, which is the limit", maxLineWords)
	}
	if !meantAsTest(clean, p.words) {
		return statement{ignored: skippedProse(p.words)}, nil
	}
	if bad := p.readCount(); bad != nil {
		return statement{}, bad
	}
	if p.count == 0 {
		return statement{ignored: omission(problemAt(p.offset(0), "the count of transfers is 0"), "the line is skipped")}, nil
	}
	markLaps(p.words, p.advanced)
	// The counts take two words, and a right transfer seven at most. The grammar need not see the end of a long remark.
	syntax, err := p.syntaxes.parse(p.words[:min(len(p.words), 2+7*(p.count+1))])
	if err != nil {
		return statement{}, problemAt(0, "the line cannot be read: %v", err)
	}
	return p.readStatement(syntax)
}

// readCount reads the first word, whose sign decides the form of the line.
func (p *lineParser) readCount() (bad *problem) {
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
	p.count, bad = readNumber(first, "the number of transfers", maxTestTransfers)
	return bad
}

func (p *lineParser) readStatement(syntax *lineSyntax) (test statement, bad *problem) {
	switch numbers := len(syntax.SubExecutors); {
	case p.advanced && numbers > 0:
		return test, p.expected(1, "a source").advise("after a negative count, each transfer ends with its own sub-executors")
	case !p.advanced && numbers == 0:
		bad = p.expected(1, "the number of sub-executors")
		if len(syntax.Transfers) > 0 && len(syntax.Transfers[0].Route.Numbers) > 0 {
			bad.advise("for each transfer to have its own, begin the line with -" + strconv.Itoa(p.count))
		}
		return test, bad
	case numbers > 1:
		return test, p.expected(2, "a source")
	}
	p.expressions = p.expressions[:0]
	for i := range p.count {
		if i == len(syntax.Transfers) {
			return test, problemAt(len(p.clean), "expected transfer %d of %d, found the end of the line", i+1, p.count)
		}
		p.expressions = append(p.expressions, expression{})
		if bad := p.readTransfer(&syntax.Transfers[i], &p.expressions[i]); bad != nil {
			return test, bad
		}
	}
	test.expressions = p.expressions
	if len(syntax.Transfers) > p.count {
		test.ignored, bad = p.readTail(p.words[syntax.Transfers[p.count].Route.Src:])
	}
	return test, bad
}

// readTail judges the words after the stated number of transfers. Prose is ignored with a warning, a
// further transfer is a surplus, and what looks like the rest of the last transfer is an error.
func (p *lineParser) readTail(tail []word) (ignored, bad *problem) {
	at := tail[0].Pos.Offset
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

// strayWord reports a word that follows a whole transfer.
func strayWord(w word, expected string) *problem {
	bad := problemAt(w.Pos.Offset, "expected %s after the transfer, found %s", expected, textfile.Quote(w.Value))
	if looksLikeLocation(w) {
		bad.advise("several sources or destinations are joined with no space, as in G0G1")
	}
	return bad
}

// offset returns where the word at a position begins in the clean line.
func (p *lineParser) offset(position int) int { return p.words[position].Pos.Offset }

// expected reports that something else should stand at a position, which may be just past the last word.
func (p *lineParser) expected(position int, what string) *problem {
	if position == len(p.words) {
		return problemAt(endOf(p.words[position-1]), "expected %s, found the end of the line", what)
	}
	return problemAt(p.offset(position), "expected %s, found %s", what, textfile.Quote(p.words[position].Value))
}
