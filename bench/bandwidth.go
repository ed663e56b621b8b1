package main

import (
	"fmt"
	"slices"
	"strconv"
)

// bigCopy is the line whose whole process is timed.
var bigCopy = transferSpec{"G0", "G0", "G0", 132, gib}

// A kernelCase pairs one of our transfers with an operation of ceiling.cu, which fixes its blocks and size.
type kernelCase struct {
	operation string
	transferSpec
}

// kernelCases returns every row of ceiling.cu up to 528 blocks.
func kernelCases() (cases []kernelCase) {
	local, link := []int{4, 32, 132}, []int{1, 2, 4, 32}
	for _, each := range []struct {
		operation, src, dst string
		blocks              []int
	}{
		{"copy", "G0", "G0", []int{1, 4, 16, 32, 132, 528}},
		{"read", "G0", "N0", local},
		{"write", "N0", "G0", local},
		{"reduce", "G0G0", "G0", local},
		{"bcast", "G0", "G0G0", local},
		{"h2d", "C0", "G0", link},
		{"d2h", "G0", "C0", link},
	} {
		for _, blocks := range each.blocks {
			m := transferSpec{each.src, "G0", each.dst, blocks, 256 * mib}
			if each.src == "C0" || each.dst == "C0" {
				m.bytes = 64 * mib
			} else if blocks >= bigCopy.count {
				m.bytes = gib
			}
			cases = append(cases, kernelCase{each.operation, m})
		}
	}
	return cases
}

// A comparison is config lines that run from one config, each against some cases of a reference.
type comparison struct {
	lines   []line
	entries []entry
	ours    runs[savedRun]
}

type entry struct {
	what  string
	ours  func(savedRun) (float64, error)
	cases []string
}

// enter adds a row. A line that two rows share runs once.
func (c *comparison) enter(l line, remark string, read extractor, cases ...string) {
	i := slices.IndexFunc(c.lines, func(other line) bool { return slices.Equal(l, other) })
	if i < 0 {
		i, c.lines = len(c.lines), append(c.lines, l)
	}
	if remark != "" {
		remark = ", " + remark
	}
	c.entries = append(c.entries, entry{l.label() + remark, read.of(i), cases})
}

// alternate runs our lines with some flags and then the reference, in each round.
func (b *bench) alternate(c *comparison, flags []string, reference *program, parse func(string) map[string]float64, args ...string) *runs[rates] {
	theirs := new(runs[rates])
	for range b.rounds {
		b.addRound(&c.ours, c.lines, flags...)
		theirs.add(func() (rates, error) { return b.runReference(reference, parse, args...) })
	}
	return theirs
}

func (c *comparison) rows(reference *runs[rates], goal target) []row {
	var rows []row
	for _, e := range c.entries {
		theirs := reference.samples(bestOf(e.cases...))
		rows = append(rows, row{e.what, gbps, goal, c.ours.samples(e.ours), &theirs})
	}
	return rows
}

func (b *bench) kernels() []row {
	// T has a config of its own, because a GPU that refuses one line runs none.
	var g, t comparison
	for _, c := range kernelCases() {
		g.enter(line{c.transferSpec}, "", executorRate, ceilingName(c.operation, c.transferSpec, "reg"))
		if slices.Contains([]string{"copy", "bcast", "h2d", "d2h"}, c.operation) {
			t.enter(line{c.by("T0")}, "", executorRate, ceilingName(c.operation, c.transferSpec, "bulk"))
		}
	}
	var ceiling runs[rates]
	for range b.rounds {
		b.addRound(&g.ours, g.lines)
		b.addRound(&t.ours, t.lines)
		ceiling.add(func() (rates, error) { return b.runReference(&b.ceiling, parseCeiling) })
	}
	return append(g.rows(&ceiling, atLeast(0.97)), t.rows(&ceiling, atLeast(0.97))...)
}

func (b *bench) againstNVBandwidth() []row {
	sms := bigCopy.count
	if len(b.machine.GPUs) > 0 {
		sms = b.machine.GPUs[0].SMs
	}
	const size = 512 * mib
	// Its kernel for both ways sends half of one buffer each way, from every SM.
	bothWays := line{{"C0", "G0", "G0", sms, size / 2}, {"G0", "G0", "C0", sms, size / 2}}
	lockstep := line{{"C0G0", "G0", "G0C0", sms, size / 2}}
	var c comparison
	args := []string{"-b", fmt.Sprint(size / mib), "-i", "1", "-t"}
	for _, each := range []struct {
		name string
		line line
		read extractor
	}{
		{"host_to_device_memcpy_ce", line{{"C0", "D0", "G0", 1, size}}, executorRate},
		{"device_to_host_memcpy_ce", line{{"G0", "D0", "C0", 1, size}}, executorRate},
		{"host_to_device_bidirectional_memcpy_ce", line{{"C0", "D0", "G0", 1, size}, {"G0", "D0", "C0", 1, 2 * size}}, firstRate},
		{"device_to_host_bidirectional_memcpy_ce", line{{"G0", "D0", "C0", 1, size}, {"C0", "D0", "G0", 1, 2 * size}}, firstRate},
		{"host_to_device_memcpy_sm", line{{"C0", "G0", "G0", sms, size}}, executorRate},
		{"device_to_host_memcpy_sm", line{{"G0", "G0", "C0", sms, size}}, executorRate},
		{"host_to_device_bidirectional_memcpy_sm", bothWays, eachWayRate},
		{"device_to_host_bidirectional_memcpy_sm", bothWays, eachWayRate},
		{"host_to_device_bidirectional_memcpy_sm", lockstep, executorRate},
		{"device_to_host_bidirectional_memcpy_sm", lockstep, executorRate},
		{"device_local_copy", line{{"G0", "D0", "G0", 1, size}}, executorRate},
	} {
		c.enter(each.line, "`"+each.name+"`", each.read, each.name)
		if !slices.Contains(args, each.name) {
			args = append(args, each.name)
		}
	}
	return c.rows(b.alternate(&c, nil, &b.nvbandwidth, parseNVBandwidth, args...), atLeast(0.99))
}

func (b *bench) cpu() []row {
	var c comparison
	var args []string
	for _, threads := range b.threads {
		args = append(args, strconv.Itoa(threads))
	}
	for _, operation := range []struct {
		name, src, dst string
		kernels        []string
	}{
		{"copy", "C0", "C0", []string{"memcpy", "copy"}},
		{"read", "C0", "N0", []string{"read"}},
		{"write", "N0", "C0", []string{"memset", "write"}},
		{"sum", "C0C0", "C0", []string{"reduce"}},
	} {
		for _, threads := range b.threads {
			var cases []string
			for _, kernel := range operation.kernels {
				cases = append(cases, cpuCeilingName(kernel, threads))
			}
			c.enter(line{{operation.src, "C0", operation.dst, threads, 512 * mib}}, operation.name, executorRate, cases...)
		}
	}
	flags := []string{"--num-iterations=7", "--num-warmups=1"}
	return c.rows(b.alternate(&c, flags, &b.cpuCeiling, parseCPUCeiling, args...), atLeast(0.97))
}

func (b *bench) againstUpstream() []row {
	// The big copy runs apart, so that one slow run gives both its rate and its process's time.
	// It runs second, when the kernel cache is warm.
	var rest, big comparison
	for _, each := range kernelCases() {
		if each.count != 4 && each.count != bigCopy.count {
			continue
		}
		c := &rest
		if each.transferSpec == bigCopy {
			c = &big
		}
		c.enter(line{each.transferSpec}, "", executorRate, upstreamName(len(c.lines), each.bytes))
	}
	compare := func(c *comparison) *runs[rates] {
		b.addRound(&c.ours, c.lines)
		theirs := new(runs[rates])
		theirs.add(func() (rates, error) {
			path, err := b.writeConfig(configText(c.lines))
			if err != nil {
				return rates{}, err
			}
			return b.runReference(&b.upstream, parseUpstream, path)
		})
		return theirs
	}
	theirRest, theirBig := compare(&rest), compare(&big)
	theirTime := theirBig.samples(func(r rates) (float64, error) { return r.seconds, r.exit })
	return slices.Concat(rest.rows(theirRest, above(1)), big.rows(theirBig, above(1)),
		[]row{{"Whole process, " + line{bigCopy}.label(), seconds, below(1), big.ours.samples(savedRun.wallTime), &theirTime}})
}
