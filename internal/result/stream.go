package result

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/go-transferbench/transferbench/internal/textfile"
)

// readLarge reads a result of any size, and holds the text of only one test at a time.
func readLarge(r io.Reader) (*Document, error) {
	source := &io.LimitedReader{R: r, N: largeBytes}
	l := largeReader{source: source, decoder: json.NewDecoder(textfile.NewStrictReader(source))}
	l.decoder.UseNumber()
	err := l.readMembers()
	switch {
	case err != nil && source.N == 0:
		return nil, checkSchema(0)
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errCutShort
	case err != nil:
		return nil, fmt.Errorf("after byte %d: %w", l.decoder.InputOffset(), err)
	}
	head, err := json.Marshal(l.members)
	if err != nil {
		return nil, err
	}
	doc, err := decode(head)
	if err != nil {
		return nil, err
	}
	doc.Tests = append(doc.Tests, l.tests...)
	return doc, nil
}

type largeReader struct {
	// source is limited until the text has shown that it is a result.
	source  *io.LimitedReader
	decoder *json.Decoder
	// members has the document's fields, with an empty list for its tests.
	members map[string]json.RawMessage
	tests   []Test
}

func (l *largeReader) readMembers() error {
	l.members = map[string]json.RawMessage{}
	if err := l.expect('{'); err != nil {
		return err
	}
	for l.decoder.More() {
		name, err := l.decoder.Token()
		if err != nil {
			return err
		}
		value := json.RawMessage("[]")
		if name == "tests" {
			err = l.readTests()
		} else {
			err = l.decoder.Decode(&value)
		}
		if err == nil && name == "schema" {
			err = l.acceptSchema(value)
		}
		if err != nil {
			return err
		}
		l.members[fmt.Sprint(name)] = value
	}
	if err := l.expect('}'); err != nil {
		return err
	}
	if _, err := l.decoder.Token(); !errors.Is(err, io.EOF) {
		return errTrailing
	}
	return nil
}

func (l *largeReader) acceptSchema(value json.RawMessage) error {
	var schema int
	_ = json.Unmarshal(value, &schema) // a schema that is no number stays 0
	l.source.N = 1 << 62
	return checkSchema(schema)
}

func (l *largeReader) readTests() error {
	if err := l.expect('['); err != nil {
		return err
	}
	for l.decoder.More() {
		var test Test
		if err := l.decoder.Decode(&test); err != nil {
			return fmt.Errorf("tests[%d]: %w", len(l.tests), err)
		}
		if err := test.accept(); err != nil {
			return fmt.Errorf("tests[%d].%w", len(l.tests), err)
		}
		l.tests = append(l.tests, test)
	}
	return l.expect(']')
}

func (l *largeReader) expect(want json.Delim) error {
	got, err := l.decoder.Token()
	if err == nil && got != want {
		return fmt.Errorf("expected %s, found %.20q", want, fmt.Sprint(got))
	}
	return err
}
