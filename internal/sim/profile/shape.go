package profile

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// checkShape holds valid JSON against a Go type and its tags. encoding/json would not say
// where an unknown field is, and would pass a missing, repeated or null one.
func (d *document) checkShape(t reflect.Type) {
	w := walker{d, json.NewDecoder(bytes.NewReader(d.text))}
	w.tokens.UseNumber()
	w.value("", t, "")
}

type walker struct {
	*document
	tokens *json.Decoder
}

func (w walker) next() json.Token {
	token, _ := w.tokens.Token() // The syntax has been checked.
	return token
}

// more reports whether the list or object goes on, and another mistake would still be told.
func (w walker) more() bool { return w.tokens.More() && len(w.mistakes) < maxMistakes }

// value checks the next value, which is that of the named field.
func (w walker) value(field string, t reflect.Type, tag reflect.StructTag) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	token := w.next()
	w.lines[field] = w.lineAt(w.tokens.InputOffset())
	if _, isNumber := token.(json.Number); isNumber && t == reflect.TypeFor[Rate]() {
		t, tag = t.Field(0).Type, t.Field(0).Tag
	}
	parser, parsesText := reflect.New(t).Interface().(encoding.TextUnmarshaler)
	want := jsonKinds[t.Kind()]
	if parsesText {
		want = "a string"
	}
	if got := kindOf(token); got != want {
		w.fail(field, "expected %s, found %s", want, got)
		w.skip(token)
		return
	}
	switch {
	case parsesText:
		if err := parser.UnmarshalText([]byte(token.(string))); err != nil {
			w.fail(field, "%v", err)
		} else if cpus, ok := parser.(*CPUs); ok {
			w.countCPUs(field, len(*cpus))
		}
	case want == "a number":
		w.number(field, token.(json.Number), t, tag)
	case want == "an object":
		w.object(field, t)
	case want == "a list":
		for i := 0; w.more(); i++ {
			w.value(fmt.Sprintf("%s[%d]", field, i), t.Elem(), "")
		}
		w.next()
	}
}

const maxCPUs = 1 << 16

// countCPUs comes before the lists are kept, since each range of a few bytes may stand for all CPUs.
func (w walker) countCPUs(field string, count int) {
	if w.cpus += count; w.cpus > maxCPUs {
		w.fail(field, "the nodes have more than %d CPUs in all", maxCPUs)
	}
}

var jsonKinds = map[reflect.Kind]string{
	reflect.Struct: "an object", reflect.Map: "an object", reflect.Slice: "a list",
	reflect.Int: "a number", reflect.Float64: "a number", reflect.String: "a string", reflect.Bool: "true or false",
}

func kindOf(token json.Token) string {
	switch token {
	case nil:
		return "null"
	case json.Delim('{'):
		return "an object"
	case json.Delim('['):
		return "a list"
	}
	if _, isNumber := token.(json.Number); isNumber {
		return "a number"
	}
	return jsonKinds[reflect.TypeOf(token).Kind()]
}

// skip passes over the rest of the value that begins with a token.
func (w walker) skip(token json.Token) {
	if _, nested := token.(json.Delim); nested {
		for w.tokens.More() {
			w.skip(w.next())
		}
		w.next()
	}
}

func (w walker) number(field string, n json.Number, t reflect.Type, tag reflect.StructTag) {
	if _, err := n.Int64(); err != nil && t.Kind() == reflect.Int {
		w.fail(field, "expected a whole number, found %s", n)
		return
	}
	var least, most float64
	if _, noRange := fmt.Sscan(tag.Get("range"), &least, &most); noRange == nil {
		if v, err := n.Float64(); err != nil || v < least || v > most {
			w.fail(field, "%s is not between %g and %.0f", n, least, most)
		}
	}
}

func (w walker) object(field string, t reflect.Type) {
	names, required := fieldNames(t)
	seen := map[string]bool{}
	for w.more() {
		name := w.next().(string)
		inner := strings.TrimPrefix(field+"."+name, ".")
		w.lines[inner] = w.lineAt(w.tokens.InputOffset())
		if seen[name] {
			w.fail(inner, "given twice")
		}
		seen[name] = true
		switch i := slices.Index(names, name); {
		case t.Kind() == reflect.Map:
			w.value(inner, t.Elem(), "")
		case i >= 0:
			w.value(inner, t.Field(i).Type, t.Field(i).Tag)
		default:
			w.fail(inner, "unknown field; the fields here are %s", strings.Join(names, ", "))
			w.skip(w.next())
		}
	}
	w.next()
	for _, name := range required {
		if !seen[name] {
			w.fail(field, "%q is missing", name)
		}
	}
}

// fieldNames returns the JSON names of a struct's fields, and none for a map.
func fieldNames(t reflect.Type) (all, required []string) {
	if t.Kind() != reflect.Struct {
		return nil, nil
	}
	for field := range t.Fields() {
		name, optional := strings.CutSuffix(field.Tag.Get("json"), ",omitempty")
		all = append(all, name)
		if !optional {
			required = append(required, name)
		}
	}
	return all, required
}
