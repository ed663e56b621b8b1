package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cli"
	"github.com/go-transferbench/transferbench/internal/compare"
	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// useResult does to a text all that is done to saved results. It may be refused, but what is
// accepted must come out in every format, and as JSON that reads the same again.
func useResult(t *testing.T, text []byte, sound string) {
	file := filepath.Join(t.TempDir(), "damaged.json")
	check(t, os.WriteFile(file, text, 0o666))
	doc, err := result.ReadFile(file)
	judgements := []compare.Judgement{
		compare.Runs(sound, file, 0.03), compare.Runs(file, sound, 0.03), compare.Fleet(t.Context(), []string{file, sound}, nil, 0.03),
	}
	if !json.Valid(text) && err != nil && slices.ContainsFunc(judgements, func(j compare.Judgement) bool { return j.Verdict == result.Pass }) {
		t.Errorf("a comparison passes with a file of which report says: %v", err)
	}
	if err != nil {
		return
	}
	written := writeAgain(t, doc, render.Text, render.CSV, render.Prometheus, render.HTML)
	again, err := result.Read(bytes.NewReader(written))
	check(t, err)
	if rewritten := writeAgain(t, again); !bytes.Equal(rewritten, written) {
		t.Errorf("it was written as\n%s\nand then as\n%s", written, rewritten)
	}
}

// writeAgain writes a result in some formats, and returns it as JSON.
func writeAgain(t *testing.T, doc *result.Document, formats ...*render.Format) []byte {
	p, _ := cli.Named("report")
	values, _, err := p.Resolve(nil, settings.Input{Flags: map[string]string{"show-iterations": "1"}, Getenv: func(string) string { return "" }})
	check(t, err)
	var written bytes.Buffer
	outputs := []*render.Output{{Format: render.JSON, To: &written}}
	for _, format := range formats {
		outputs = append(outputs, &render.Output{Format: format, To: io.Discard})
	}
	w := render.NewWriter(result.Document{}, render.Layout{Offline: true}, values, render.NewConsole(io.Discard, 0), outputs)
	w.Replay(doc)
	for _, o := range outputs {
		w.Close(o)
		check(t, o.Err())
	}
	return written.Bytes()
}

func FuzzResultText(f *testing.F) {
	for _, file := range specimens(f, "*.json") {
		text, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) { useResult(t, text, "testdata/frozen/transfers.json") })
}

// FuzzResultValue puts any JSON in one place of a specimen. Changing bytes seldom leaves a text that is still JSON.
func FuzzResultValue(f *testing.F) {
	files := specimens(f, "*.json")
	for i, odd := range []string{`null`, `""`, `-1`, `0`, `1e308`, `5e-324`, `[]`, `{}`, `[{}]`, `"R99G99"`, `"-"`, `"R"`, `true`} {
		f.Add(uint8(i), uint16(37*i), odd)
	}
	f.Fuzz(func(t *testing.T, specimen uint8, place uint16, odd string) {
		file := files[int(specimen)%len(files)]
		doc := decodeJSON(t, readFile(t, file))
		places := placesIn(doc, "", map[string]int{})
		var value any = json.RawMessage(odd)
		if !json.Valid([]byte(odd)) {
			value = odd
		}
		chosen := places[int(place)%len(places)]
		t.Logf("%s with %s at %s", file, odd, chosen.path)
		chosen.set(value)
		text, err := json.Marshal(doc)
		check(t, err)
		useResult(t, text, file)
	})
}

type jsonPlace struct {
	path string
	set  func(any)
}

// placesIn lists the first two of each kind of value within one, so that long lists do not crowd out the rest.
func placesIn(value any, path string, seen map[string]int) (places []jsonPlace) {
	add := func(inner any, p jsonPlace) {
		if seen[p.path]++; seen[p.path] <= 2 {
			places = append(places, p)
		}
		places = append(places, placesIn(inner, p.path, seen)...)
	}
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			add(value[name], jsonPlace{fmt.Sprint(path, ".", name), func(odd any) { value[name] = odd }})
		}
	case []any:
		for i := range value {
			add(value[i], jsonPlace{path + ".*", func(odd any) { value[i] = odd }})
		}
	}
	return places
}
