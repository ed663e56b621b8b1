package textfile

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestStrictReader(t *testing.T) {
	long := strings.Repeat("é€", 5000)
	for _, c := range []struct{ name, saved, text, failure string }{
		{name: "empty"},
		{name: "UTF-8", saved: long + "\ufffd", text: long + "\ufffd"},
		{name: "UTF-8 with a mark", saved: "\ufeffé", text: "é"},
		{name: "UTF-16LE", saved: "\xff\xfea\x00\xe9\x00", text: "aé"},
		{name: "UTF-16BE", saved: "\xfe\xff\x00a\x00\xe9", text: "aé"},
		{"UTF-16 without a mark", "a\x00b\x00", "a", "line 1, column 2: byte 0x00"},
		{"UTF-32", "\xff\xfe\x00\x00a\x00\x00\x00", "", "line 1, column 1: byte 0x00"},
		{"Windows-1252", "a\n\n" + long + "\xe9t\xe9", "a\n\n" + long, "line 3, column 10001: byte 0xE9"},
		{"Windows-1252 after a mark", "\ufeff\ufffd\x96", "\ufffd", "line 1, column 2: byte 0x96"},
		{"half a character", "a\xe2\x82", "a", "line 1, column 2: byte 0xE2"},
	} {
		for _, source := range []io.Reader{strings.NewReader(c.saved), iotest.OneByteReader(strings.NewReader(c.saved))} {
			text, err := io.ReadAll(NewStrictReader(source))
			if string(text) != c.text {
				t.Errorf("%s: got %.40q, want %.40q", c.name, text, c.text)
			}
			if (err == nil) != (c.failure == "") || err != nil && err.Error() != c.failure+" is not UTF-8 text; save the file as UTF-8" {
				t.Errorf("%s: got the error %v, want %q", c.name, err, c.failure)
			}
		}
	}
}

func TestExcerpt(t *testing.T) {
	a, b, pad := func(n int) string { return strings.Repeat("a", n) }, func(n int) string { return strings.Repeat("b", n) }, strings.Repeat
	for marked, want := range map[string]string{
		"":                    "",
		"‸ab":                 "ab\n^",
		"ab‸":                 "ab\n  ^",
		"\ta\t‸b":             " a b\n   ^",
		"带宽１‸b":               "带宽１b\n      ^",
		"e\u0301→‸b":          "e\u0301→b\n  ^",
		"\x1b[2J\u202e‸b":     "\ufffd[2J\ufffdb\n     ^",
		a(500) + "‸" + b(500): "..." + a(50) + b(50) + "...\n" + pad(" ", 53) + "^",
		a(500) + "‸b":         "..." + a(99) + "b\n" + pad(" ", 102) + "^",
		"a‸" + b(500):         "a" + b(99) + "...\n ^",
	} {
		before, after, _ := strings.Cut(marked, "‸")
		if got := Excerpt(before+after, len([]rune(before))+1); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}
