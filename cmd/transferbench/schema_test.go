package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/go-transferbench/transferbench/internal/result"
)

const (
	schemaFile = "../../docs/result.schema.json"
	// exitOffSchema is an exit code that no test expects.
	exitOffSchema = 99
)

// withSchema puts the schema beside the command, which runs in any folder and with any environment.
type withSchema struct{ *testing.M }

func (m withSchema) Run() int {
	program, err := exec.LookPath("transferbench")
	text, readErr := os.ReadFile(schemaFile)
	if err = errors.Join(err, readErr); err == nil {
		err = os.WriteFile(schemaBeside(program), text, 0o666)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.M.Run()
}

func schemaBeside(program string) string {
	return filepath.Join(filepath.Dir(program), filepath.Base(schemaFile))
}

var asksForJSON = regexp.MustCompile(`(?i)(^|\x00)(--format[=\x00]json|--output[=\x00][^\x00]*\.json)($|\x00)`)

// checkedMain is the command as every test runs it. Whenever it writes JSON, it writes one more
// copy, and fails if that is not as the schema has it or cannot be read back.
func checkedMain() {
	args := os.Args[1:]
	if !asksForJSON.MatchString(strings.Join(args, "\x00")) {
		os.Exit(run(args))
	}
	program, _ := os.Executable() // without it there is no schema, which is an error
	saved := filepath.Join(filepath.Dir(program), rand.Text()+".json")
	code := run(append([]string{"--output", saved}, args...))
	text, err := os.ReadFile(saved)
	if errors.Is(err, fs.ErrNotExist) {
		// A bad flag leaves no result.
		os.Exit(code)
	}
	_, readErr := result.ReadFile(saved)
	if err := errors.Join(err, readErr, os.Remove(saved), validate(schemaBeside(program), text)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = exitOffSchema
	}
	os.Exit(code)
}

func validate(schemaPath string, text []byte) error {
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	schema, err := compiler.Compile(schemaPath)
	if err != nil {
		return err
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return err
	}
	return schema.Validate(document)
}

func TestTheSchemaRefusesWhatNoRunWrites(t *testing.T) {
	result, _, _ := runLine(t, "cmdline 4K 1 4 G0 G0 G1 --simulate h100-pair --format json", false)
	check(t, validate(schemaFile, []byte(result)))
	edits := map[string]string{
		`"schema": 1`:                         `"schema": 2`,
		`"verdict": "pass"`:                   `"verdict": "fine"`,
		`"findings": []`:                      `"findings": [{"part": "G0", "kind": "slow", "message": "in a pass"}]`,
		`"errors": []`:                        `"errors": null`,
		`"bytes": 4096`:                       `"bytes": "4K"`,
		`"gbps": `:                            `"gbps": -`,
		"4096,\n          \"status\": \"ok\"": `4096, "status": "failed"`,
	}
	for _, name := range strings.Fields("schema host simulated verdict findings tests line status aggregate_gbps transfers " +
		"src exe dst sub_executors bytes gbps executor_gbps peak_gbps seconds validated") {
		edits[`"`+name+`":`] = `"renamed":`
	}
	for old, edited := range edits {
		if validate(schemaFile, []byte(strings.Replace(result, old, edited, 1))) == nil {
			t.Errorf("a result with %s in place of %s is accepted", edited, old)
		}
	}
}

func TestTheCommandIsHeldToTheSchema(t *testing.T) {
	// A result that is only read and written again can be one that no run gives.
	path := filepath.Join(t.TempDir(), "odd.json")
	check(t, os.WriteFile(path, []byte(`{"schema": 1, "host": "a", "simulated": true, "verdict": "degraded", "errors": [], "warnings": [],
		"settings": {}, "findings": [{"part": "no part", "kind": "slow", "message": ""}], "tests": []}`), 0o666))
	for _, way := range []string{"--format json", "--format=json", "--output " + path + ".json"} {
		if _, stderr, code := runLine(t, "report "+path+" "+way, false); code != exitOffSchema || !strings.Contains(stderr, "/findings/0/part") {
			t.Errorf("with %s, the exit code is %d: %s", way, code, stderr)
		}
	}
}
