package result

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"testing"
)

// Each byte of a text is changed in turn, and the standard decoder says what must come of that.
func TestPruneAgreesWithTheDecoder(t *testing.T) {
	const sound = `{"a": [1, -0.5e+3, {"b": null}], "t": [{"a": "x\u003e\"", "k": true}, {"k": false, "a": {}}, {"a": []}], "k": 10E2}`
	const alphabet = "{}[],:\"\\ \n\x000-+.eu"
	dice := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		text, at := []byte(sound), dice.IntN(len(sound))
		if text[at] = alphabet[dice.IntN(len(alphabet))]; dice.IntN(10) == 0 {
			text = text[:at]
		}
		short, ok := prune(text, omission{"a": nil, "t": {"a": nil}})
		if ok != json.Valid(text) {
			t.Fatalf("%q is taken to be sound: %t", text, ok)
		}
		var got, want map[string]any
		if json.Unmarshal(text, &want) != nil {
			continue
		}
		delete(want, "a")
		list, _ := want["t"].([]any)
		for _, each := range list {
			delete(each.(map[string]any), "a")
		}
		if err := json.Unmarshal(short, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q becomes %q", text, short)
		}
	}
}
