package sim

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A part is what a fault names: a rank, or a place or an adapter of one.
type part struct {
	name    string
	m       *Machine
	place   *place
	adapter *adapter
	// letter is that of its name after the rank, or R for a whole rank.
	letter string
}

// spec is a fault spec, NAME[:PART[-PART]][=VALUE], taken apart.
type spec struct {
	name, value string
	parts       []string
	hasValue    bool
}

func splitSpec(text string) spec {
	head, value, hasValue := strings.Cut(text, "=")
	name, parts, hasParts := strings.Cut(head, ":")
	s := spec{name: strings.ToLower(strings.TrimSpace(name)), value: strings.TrimSpace(value), hasValue: hasValue}
	if hasParts {
		s.parts = strings.Split(parts, "-")
	}
	return s
}

// inject applies fault specs, and reports every bad one.
func inject(c *cluster, specs []string) error {
	// Those that name no part come first, as they may decide which parts are joined.
	specs = slices.SortedStableFunc(slices.Values(specs), func(a, b string) int {
		return min(len(splitSpec(a).parts), 1) - min(len(splitSpec(b).parts), 1)
	})
	var errs []error
	for _, text := range specs {
		if err := applyFault(&injection{cluster: c, faults: &c.faults}, splitSpec(text)); err != nil {
			errs = append(errs, fmt.Errorf("fault %q: %w", text, err))
		}
	}
	return errors.Join(errs...)
}

func applyFault(in *injection, s spec) error {
	var (
		names, examples []string
		forms           []faultForm
	)
	for _, form := range faultForms {
		example := splitSpec(form.example)
		names = append(names, example.name)
		if example.name != s.name {
			continue
		}
		examples = append(examples, form.example)
		if len(s.parts) == len(example.parts) && s.hasValue == example.hasValue {
			forms = append(forms, form)
		}
	}
	expected := "expected the form " + strings.Join(examples, " or ")
	switch {
	case len(examples) == 0:
		return fmt.Errorf("no such fault; the faults are %s", strings.Join(slices.Compact(names), ", "))
	case len(forms) == 0:
		return errors.New(expected)
	}
	for _, name := range s.parts {
		p, err := in.cluster.partNamed(name)
		if err != nil {
			return err
		}
		var wanted []string
		for _, form := range forms {
			wanted = append(wanted, form.takes.noun)
		}
		if forms = slices.DeleteFunc(forms, func(f faultForm) bool { return !strings.Contains(f.takes.letters, p.letter) }); len(forms) == 0 {
			return fmt.Errorf("%s is not %s; %s", p.name, strings.Join(wanted, " or "), expected)
		}
		in.parts = append(in.parts, p)
	}
	in.value = s.value
	return forms[0].apply(in)
}

var partForm = regexp.MustCompile(`^(?:R(\d+))?(?:([CGIE])(\d+))?$`)

func (c *cluster) partNamed(name string) (part, error) {
	fields := partForm.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(name)))
	if fields == nil || fields[0] == "" {
		return part{}, fmt.Errorf("%q is not a place such as G0, C0, R1, R1G0 or R1I0", name)
	}
	p := part{name: fields[0], m: c.machines[0], letter: "R"}
	if fields[1] != "" {
		rank, err := indexAmong("the simulated cluster", "R", fields[1], len(c.machines))
		if err != nil {
			return p, fmt.Errorf("%w; --ranks gives their number", err)
		}
		p.m = c.machines[rank]
	}
	if fields[2] == "" {
		return p, nil
	}
	m := p.m
	p.letter = fields[2]
	known := map[string]int{"C": len(m.nodes), "G": len(m.gpus), "I": len(m.nics), "E": len(m.interfaces)}[p.letter]
	if known == 0 {
		return p, fmt.Errorf("%s has no %s", m.Name(), map[string]string{"G": "GPU", "I": "RDMA NIC"}[p.letter])
	}
	index, err := indexAmong(m.Name(), p.letter, fields[3], known)
	switch {
	case err != nil:
	case p.letter == "C":
		p.place = &m.indexedNodes()[index].place
	case p.letter == "G":
		p.place = &m.gpus[index].place
	case p.letter == "I":
		p.adapter = m.nics[index]
	default:
		p.adapter = m.interfaces[index]
	}
	return p, err
}

func indexAmong(whole, letter, digits string, count int) (int, error) {
	index, err := strconv.Atoi(digits)
	switch {
	case err == nil && index < count:
		return index, nil
	case count == 1:
		return 0, fmt.Errorf("%s has no %s%s, only %s0", whole, letter, digits, letter)
	}
	return 0, fmt.Errorf("%s has no %s%s, only %s0 to %s%d", whole, letter, digits, letter, letter, count-1)
}
