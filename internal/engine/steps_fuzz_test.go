package engine

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/transfer"
)

// A garbler stands between rank 0 and rank 1, and changes one field of one message.
type garbler struct {
	lockstep.Participant
	t *testing.T
	// message counts down over the steps and their answers.
	message, field int
	value          int64
}

func (g *garbler) Do(ctx context.Context, step lockstep.Step) (lockstep.Answer, error) {
	answer, err := g.Participant.Do(ctx, pass(g, step))
	return pass(g, answer), err
}

// pass returns a message as the other rank would decode it.
func pass[T any](g *garbler, sent T) (got T) {
	if g.message--; g.message != -1 {
		return sent
	}
	var wire bytes.Buffer
	if err := gob.NewEncoder(&wire).Encode(sent); err != nil {
		g.t.Fatal(err)
	}
	if err := gob.NewDecoder(&wire).Decode(&got); err != nil {
		g.t.Fatal(err)
	}
	var changes []func()
	g.gather(reflect.ValueOf(&got).Elem(), fmt.Sprintf("%T", got), &changes)
	changes[g.field%len(changes)]()
	return got
}

// gather lists a change for each field within v.
func (g *garbler) gather(v reflect.Value, path string, changes *[]func()) {
	if !v.CanSet() {
		return
	}
	add := func(change func()) {
		*changes = append(*changes, func() { g.t.Logf("%s is changed by %d", path, g.value); change() })
	}
	switch kind := v.Kind(); {
	case v.CanInt():
		add(func() { v.SetInt(g.value) })
	case v.CanUint():
		add(func() { v.SetUint(uint64(g.value)) })
	case kind == reflect.Bool:
		add(func() { v.SetBool(!v.Bool()) })
	case kind == reflect.String:
		add(func() { v.SetString(fmt.Sprint(g.value)) })
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			g.gather(value, path+"."+field.Name, changes)
		}
	case kind == reflect.Pointer && v.IsNil():
		add(func() { v.Set(reflect.New(v.Type().Elem())) })
	case kind == reflect.Pointer:
		add(v.SetZero)
		g.gather(v.Elem(), path, changes)
	case kind == reflect.Slice, kind == reflect.Array:
		if length := int(uint64(g.value) % uint64(v.Len()+3)); kind == reflect.Slice {
			add(func() {
				resized := reflect.MakeSlice(v.Type(), length, length)
				reflect.Copy(resized, v)
				v.Set(resized)
			})
		}
		for i := range min(v.Len(), 4) {
			g.gather(v.Index(i), fmt.Sprintf("%s[%d]", path, i), changes)
		}
	}
}

var garbledLines = []string{
	"2 2 (R0G0 R0I0.1 R1G1) (R0C0 R1I1.0 R1C0)",
	"2 2 (R0C0 R0E0 R1C1) (R1C0 R1C0 R1H1)",
	"2 2 (R0G0 R1G1 R1G1) (R1G0 R0D0 R0G1)",
	"-1 (N R1G0 R1G1) +9 (N R1G1 R1G0)",
}

// A message that makes no sense may fail its test. It must not crash a rank, leak, or spoil the next test.
func FuzzGarbledSteps(f *testing.F) {
	for line := range garbledLines {
		for message := range 4 {
			f.Add(uint8(line), uint8(message), uint16(7*message+line), int64(message-1))
		}
	}
	f.Add(uint8(0), uint8(0), uint16(3), int64(-1)) // the number of sources
	f.Add(uint8(0), uint8(2), uint16(34), int64(1)) // a timed iteration before the first
	f.Add(uint8(1), uint8(8), uint16(5), int64(1))  // a time to start at
	f.Fuzz(garble)
}

func garble(t *testing.T, line, message uint8, field uint16, value int64) {
	e := openRanks(t, 2, oneHost)
	text := garbledLines[int(line)%len(garbledLines)]
	options := transfer.Options{Bytes: 4 << 10, Iterations: 1, Warmups: -1}
	sound := e.ranks[1].Participant
	e.ranks[1].Participant = &garbler{sound, t, int(message % 14), int(field), value}
	_, err := e.Run(t.Context(), parse(t, e, text), options)
	t.Log(err)
	// A garbled End may have left the rank in its test.
	_, _ = sound.Do(t.Context(), lockstep.Step{Operation: lockstep.End, Failed: true})
	e.ranks[1].Participant = sound
	if e.unusable != nil || e.followers[0].unusable != nil {
		return
	}
	result, err := e.Run(t.Context(), parse(t, e, text), options)
	if err != nil || slices.ContainsFunc(result.Transfers, func(each transfer.TransferResult) bool { return !each.Validated }) {
		t.Errorf("the next test gives %+v, %v", result.Transfers, err)
	}
}
