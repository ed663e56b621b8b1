package parser

import (
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/go-transferbench/transferbench/internal/textfile"
)

// lineEnds are those other than "\n".
var lineEnds = []string{"\r\n", "\r", "\u0085", "\u2028", "\u2029"}

// readText returns the text of a file, with lines that end in "\n". It refuses
// what cannot be a config before any time goes into parsing it.
func readText(name string, file io.Reader) (string, error) {
	refuse := func(format string, args ...any) (string, error) {
		return "", Errors{{File: name, Message: fmt.Sprintf(format, args...)}}
	}
	limited := &io.LimitedReader{R: file, N: maxFileBytes + 1}
	decoded, err := io.ReadAll(textfile.NewReader(limited))
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", textfile.Printable(name), err)
	}
	if limited.N == 0 {
		return refuse("the file is larger than %d MiB, which is the limit for a config", maxFileBytes>>20)
	}
	text := strings.TrimSuffix(string(decoded), "\x1a") // DOS tools end a file with Ctrl-Z
	for _, lineEnd := range lineEnds {
		text = strings.ReplaceAll(text, lineEnd, "\n")
	}
	if before, _, found := strings.Cut(text, "\x00"); found {
		return refuse("line %d holds a NUL byte, so the file is binary or in another encoding; save it as UTF-8 text",
			strings.Count(before, "\n")+1)
	}
	if strings.Count(strings.TrimSuffix(text, "\n"), "\n") >= maxLines {
		return refuse("the file has more than %d lines, which is the limit for a config", maxLines)
	}
	return text, nil
}

// lines yields the lines of a file's text.
func lines(name, text string) iter.Seq[line] {
	return func(yield func(line) bool) {
		number := 0
		for each := range strings.SplitSeq(text, "\n") {
			number++
			if !yield(line{file: name, number: number, text: each}) {
				return
			}
		}
	}
}

// checkEncoding refuses a byte that is not UTF-8, unless it stands in a comment.
func (l line) checkEncoding() *problem {
	at := textfile.FirstBadByte(l.text)
	if at < 0 || strings.ContainsFunc(l.text[:at], func(r rune) bool { return plain(r) == '#' }) {
		return nil
	}
	// A problem's offset is in the clean line. A letter in place of the byte shows where that is.
	upToByte := line{text: l.text[:at] + "x"}.clean()
	return problemAt(len(upToByte)-1, "%s", textfile.BadByteMessage(l.text[at]))
}
