package parser

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "-2 (C0->G0->G1 4 1M) (G1->D1->N 2 0)\n##Débit\n# note\n\n=====\n1 8 (G[0,1]->G0->C0)\n"
	const want = `1 "" "-2 (C0->G0->G1 4 1M) (G1->D1->N 2 0)" C0->G0->G1/4/1048576 G1->D1->N/2/0
2 "##Débit" "" 
6 "" "1 8 (G[0,1]->G0->C0)" G0->G0->C0/8/0 G1->G0->C0/8/0
`
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	encode := func(e encoding.Encoding, text string) string {
		saved, err := e.NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return saved
	}
	windows := replace("\n", "\r\n")
	for name, saved := range map[string]string{
		"clean":                    clean,
		"CRLF":                     windows,
		"CR":                       replace("\n", "\r"),
		"line separators":          replace("\n", "\u2028"),
		"no final newline":         strings.TrimSuffix(clean, "\n"),
		"Ctrl-Z":                   strings.TrimSuffix(clean, "\n") + "\x1a",
		"byte-order mark":          "\ufeff" + clean,
		"joined files":             replace("\n", "\n\ufeff"),
		"UTF-16LE":                 encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), windows),
		"UTF-16BE":                 encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), windows),
		"Windows-1252 in comments": replace("note", "d\xe9bit \x96", "C0)\n", "C0) ＃ \xe9\n"),
		"tabs":                     replace(" ", "\t"),
		"non-breaking spaces":      replace(" ", " \u00a0\u202f"),
		"zero-width spaces":        replace("G", "\u200bG\u200b"),
		"indented":                 "  " + replace("\n", " \n\t "),
		"arrows":                   replace("->", "→"),
		"Word's arrows":            replace("->", "\uf0e0"),
		"dashes":                   replace("->", "—>", "-", "–"),
		"minus signs":              replace("-", "−"),
		"full width":               replace("(", "（", ")", "）", " ", "\u3000", "8", "８", ",", "，"),
		"trailing comments":        replace(")\n", ")# 1 4 (G0 G0 G1)\n"),
	} {
		t.Run(name, func(t *testing.T) {
			config, err := Read("a.cfg", iotest.OneByteReader(strings.NewReader(saved)), threeGPUs)
			var got strings.Builder
			for _, e := range config.Entries {
				fmt.Fprintf(&got, "%d %q %q %s\n", e.Number, e.Echo, e.Test.Line, describe(e.Test))
			}
			if err != nil || len(config.Warnings) > 0 || got.String() != want {
				t.Errorf("got\n%swith the warnings %v and the error %v", &got, config.Warnings, err)
			}
		})
	}
}

func TestOtherEncodingsAreRefused(t *testing.T) {
	const badByte, nul = " is not UTF-8 text; save the file as UTF-8", " holds a NUL byte, so the file is binary or in another encoding; save it as UTF-8 text"
	for saved, want := range map[string]string{
		"# \xe9\n\x961 (C0 C0 C0 4)":        "a.cfg:2:1: byte 0x96" + badByte,
		"\ufeff 1  4 (C0→C0→\xa0C0) # \xe9": "a.cfg:1:14: byte 0xA0" + badByte,
		"1 4 C0 C0 C0  \xe9":                "a.cfg:1:15: byte 0xE9" + badByte,
		"D\xe9bit\n1 4 C0 C0 C0":            "a.cfg:1:2: byte 0xE9" + badByte,
		"#\x00\n\x001\x00":                  "a.cfg: line 1" + nul, // UTF-16 without a byte-order mark
		"\xff\xfe\x00\x001\x00\x00\x00":     "a.cfg: line 1" + nul, // UTF-32
	} {
		if _, bad := read(t, saved, threeGPUs); bad.Error() != want {
			t.Errorf("%q gave the error %q, want %q", saved, bad, want)
		}
	}
	if echo := mustRead(t, "##D\xe9bit\n1 4 C0 C0 C0", threeGPUs).Entries[0].Echo; echo != "##D\ufffdbit" {
		t.Errorf("the line to print is %q", echo)
	}
}

func TestFileWithNoTest(t *testing.T) {
	for _, text := range []string{"", "\ufeff\n", "# 1 4 G0 G0 G1", "## Title", "Some prose", "0 4 G0 G0 G1"} {
		if _, bad := read(t, text, threeGPUs); !strings.HasPrefix(bad.Error(), "a.cfg: found no test") {
			t.Errorf("%q gave the error %q", text, bad)
		}
	}
}

func TestReadFails(t *testing.T) {
	broken := io.MultiReader(strings.NewReader("1 4 C0 C0 C0\n"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if config, err := Read("a.cfg", broken, threeGPUs); !errors.Is(err, io.ErrUnexpectedEOF) || len(config.Entries) > 0 {
		t.Errorf("got %+v, %v", config, err)
	}
}

func TestManualExamples(t *testing.T) {
	manual, err := os.ReadFile("../docs/config.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```cfg\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no examples")
	}
	for _, example := range examples {
		if warnings := mustRead(t, example[1], threeGPUs).Warnings; len(warnings) > 0 {
			t.Errorf("%s gave the warnings %v", example[1], warnings)
		}
	}
}
