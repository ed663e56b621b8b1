package result

import (
	"bytes"
	"encoding/json"
)

// An omission says what to leave out of a JSON object, or of each object in a list. A name
// with nil is left out whole, and any other loses what its own omission says.
type omission map[string]omission

// maxPruneDepth is far more than any result has, and keeps a foreign file from filling the stack.
const maxPruneDepth = 64

// prune returns a JSON text without its spaces and the members to omit, or false if it is not sound.
// The standard decoder passes over a member hardly faster than it decodes it.
func prune(text []byte, omit omission) ([]byte, bool) {
	p := pruner{text: text, kept: make([]byte, 0, len(text)/3)}
	ok := p.value(omit, 0)
	p.skipSpace()
	return p.kept, ok && p.at == len(text)
}

// A pruner checks the syntax of all that it reads, so that damage to what it omits still shows.
type pruner struct {
	text, kept []byte
	at         int
}

func (p *pruner) value(omit omission, depth int) bool {
	switch {
	case depth > maxPruneDepth:
		return false
	case p.accept('{'):
		return p.object(omit, depth+1)
	case p.accept('['):
		return p.list(omit, depth+1)
	}
	n := scalarLength(p.text[p.at:])
	p.keep(n)
	return n > 0
}

func (p *pruner) list(omit omission, depth int) bool {
	if p.accept(']') {
		return true
	}
	for p.value(omit, depth) {
		if !p.accept(',') {
			return p.accept(']')
		}
	}
	return false
}

func (p *pruner) object(omit omission, depth int) bool {
	if p.accept('}') {
		return true
	}
	for {
		p.skipSpace()
		start, n := len(p.kept), stringLength(p.text[p.at:])
		if n == 0 {
			return false
		}
		within, named := omit[string(p.text[p.at+1:p.at+n-1])]
		p.keep(n)
		if !p.accept(':') || !p.value(within, depth) {
			return false
		}
		more := p.accept(',')
		if named && within == nil {
			p.kept = p.kept[:start]
		}
		if !more {
			p.kept = bytes.TrimSuffix(p.kept, []byte(","))
			return p.accept('}')
		}
	}
}

// accept keeps the next byte after any spaces, if it is c.
func (p *pruner) accept(c byte) bool {
	p.skipSpace()
	if p.at == len(p.text) || p.text[p.at] != c {
		return false
	}
	p.kept = append(p.kept, c)
	p.at++
	return true
}

func (p *pruner) keep(n int) {
	p.kept = append(p.kept, p.text[p.at:p.at+n]...)
	p.at += n
}

func (p *pruner) skipSpace() {
	text, at := p.text, p.at
	for at < len(text) && (text[at] == ' ' || text[at] == '\n' || text[at] == '\r' || text[at] == '\t') {
		at++
	}
	p.at = at
}

// scalarLength returns the length of the string, number or word that a text begins with, or 0.
func scalarLength(text []byte) int {
	if n := max(stringLength(text), numberLength(text)); n > 0 {
		return n
	}
	for _, word := range []string{"false", "true", "null"} {
		if bytes.HasPrefix(text, []byte(word)) {
			return len(word)
		}
	}
	return 0
}

func stringLength(text []byte) int {
	if len(text) == 0 || text[0] != '"' {
		return 0
	}
	escaped := false
	for i := 1; i < len(text) && text[i] >= ' '; i++ {
		switch text[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			if escaped && !json.Valid(text[:i+1]) {
				return 0
			}
			return i + 1
		}
	}
	return 0
}

func numberLength(text []byte) (n int) {
	skip := func(a, b byte) bool {
		found := n < len(text) && (text[n] == a || text[n] == b)
		if found {
			n++
		}
		return found
	}
	digits := func() bool {
		start := n
		for n < len(text) && '0' <= text[n] && text[n] <= '9' {
			n++
		}
		return n > start
	}
	skip('-', '-')
	if !skip('0', '0') && !digits() || skip('.', '.') && !digits() {
		return 0
	}
	if skip('e', 'E') {
		if skip('+', '-'); !digits() {
			return 0
		}
	}
	return n
}
