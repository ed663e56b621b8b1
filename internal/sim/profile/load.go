package profile

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/go-transferbench/transferbench/internal/textfile"
)

//go:embed builtin/*.json
var builtin embed.FS

const (
	maxFileBytes = 1 << 20
	maxMistakes  = 20
)

// Names returns the names of the built-in profiles, sorted.
func Names() []string {
	files, _ := builtin.ReadDir("builtin") // It was embedded, so it is there.
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = strings.TrimSuffix(file.Name(), ".json")
	}
	return names
}

// Load returns the built-in profile of that name, or else the one in that file.
func Load(nameOrFile string) (*Profile, error) {
	data, err := builtin.ReadFile("builtin/" + nameOrFile + ".json")
	if err != nil {
		data, err = readFile(nameOrFile)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q is neither a file nor a simulated machine; the machines are %s", nameOrFile, strings.Join(Names(), ", "))
	}
	if err != nil {
		return nil, err
	}
	return Parse(nameOrFile, data)
}

func readFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		err = fmt.Errorf("%s: larger than 1 MiB, so not a profile", name)
	}
	return data, errors.Join(err, file.Close())
}

// Parse reads a profile. Its error names each mistake by line and field.
func Parse(file string, data []byte) (*Profile, error) {
	text, err := plainText(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	doc := &document{file: file, text: text, lines: map[string]int{}}
	var p Profile
	for _, step := range []func(){
		doc.checkSyntax,
		func() { doc.checkShape(reflect.TypeFor[Profile]()) },
		func() { doc.decode(&p) },
		func() { doc.checkMachine(&p) },
	} {
		step()
		if len(doc.mistakes) > 0 {
			return nil, errors.Join(doc.mistakes...)
		}
	}
	p.Name = cmp.Or(strings.TrimSpace(p.Name), filepath.Base(file))
	return &p, nil
}

// plainText returns a file as UTF-8 with newlines, however an editor saved it.
func plainText(data []byte) ([]byte, error) {
	text, err := io.ReadAll(textfile.NewStrictReader(bytes.NewReader(data)))
	return []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(string(text))), err
}

// A document is a file that is being read.
type document struct {
	file string
	text []byte
	// lines gives the line of each field, by a path such as "gpus[2].node".
	lines    map[string]int
	mistakes []error
	// newlines is the number in the first counted bytes.
	newlines int
	counted  int64
	// cpus is the number that the nodes so far have listed.
	cpus int
}

// lineAt takes offsets in rising order.
func (d *document) lineAt(offset int64) int {
	d.newlines += bytes.Count(d.text[d.counted:offset], []byte("\n"))
	d.counted = offset
	return 1 + d.newlines
}

// fail notes a mistake in a field, which is in the file.
func (d *document) fail(field, format string, args ...any) {
	if field != "" {
		format, args = "%s: "+format, append([]any{field}, args...)
	}
	if len(d.mistakes) < maxMistakes {
		d.mistakes = append(d.mistakes, fmt.Errorf("%s:%d: %s", d.file, d.lines[field], fmt.Sprintf(format, args...)))
	}
}

// checkSyntax also checks the format, as the fields of a newer one would only confuse.
func (d *document) checkSyntax() {
	var (
		head   struct{ Format *int }
		syntax *json.SyntaxError
	)
	d.lines[""] = 1
	switch err := json.Unmarshal(d.text, &head); {
	case errors.As(err, &syntax):
		d.lines[""] = d.lineAt(max(syntax.Offset-1, 0))
		d.fail("", "not valid JSON: %v", syntax)
	case err != nil || head.Format == nil || *head.Format < 1:
		d.fail("", `not a profile, which is a JSON object with "format": %d`, Format)
	case *head.Format > Format:
		d.fail("", "format %d needs a newer transferbench; this one reads up to format %d", *head.Format, Format)
	}
}

func (d *document) decode(p *Profile) {
	if err := json.Unmarshal(d.text, p); err != nil {
		d.fail("", "%v", err)
	}
}
