package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// deviceCopy is the 256M copy that several targets name.
var deviceCopy = line{{"G0", "G0", "G0", 132, 256 * mib}}

func (b *bench) latency() []row {
	small := line{{"G0", "G0", "G0", 1, 4 * kib}}
	var ours runs[savedRun]
	for range b.rounds {
		b.addRound(&ours, []line{small, deviceCopy})
	}
	return []row{
		{"Reported time, " + small.label() + ", in cache", microseconds, atMost(6), ours.samples(executorMicroseconds.of(0)), nil},
		{"Host time beyond the GPU's, " + deviceCopy.label(), microseconds, atMost(20), ours.samples(overheadMicroseconds.of(1)), nil},
	}
}

func (b *bench) spread() []row {
	lines := []line{{{"G0", "G0", "G0", 4, 256 * mib}}, deviceCopy}
	var ours runs[savedRun]
	for range 10 {
		b.addRound(&ours, lines)
	}
	var rows []row
	for i, l := range lines {
		what, figures := l.label(), ours.samples(executorRate.of(i))
		if figures.err == nil {
			what += ", " + gbps.cell(figures)
			figures = once(spreadPercent(figures.values), nil)
		}
		rows = append(rows, row{what, percentOff, atMost(1), figures, nil})
	}
	return rows
}

func spreadPercent(values []float64) float64 {
	sum := 0.0
	for _, value := range values {
		sum += value
	}
	return 100 * (slices.Max(values) - slices.Min(values)) / (sum / float64(len(values)))
}

func (b *bench) overlap() []row {
	both := line{{"C0", "G0", "G0", 132, 256 * mib}, {"G0", "G0", "C0", 132, 256 * mib}}
	var rows []row
	for single, mode := range []string{"two streams", "one stream"} {
		var ours runs[savedRun]
		ours.add(func() (savedRun, error) {
			r, err := b.runConfig([]line{both}, fmt.Sprint("--use-single-stream=", single))
			return r, cmp.Or(err, r.ownStarts())
		})
		what := both.label() + ", " + mode
		rows = append(rows,
			row{what + ": overlap of the shorter", percent, atLeast(90), ours.samples(overlapPercent.of(0)), nil},
			row{what + ": sum of rates off the executor's", percentOff, atMost(10), ours.samples(sumOffPercent.of(0)), nil})
	}
	return rows
}

func (b *bench) runCmdline(m transferSpec) (savedRun, error) {
	return b.runOurs([]line{{m}}, "cmdline", m.size(), m.basic())
}

// warmCache has the driver compile the kernels of a transfer. A failure shows again in the run that counts.
func (b *bench) warmCache(m transferSpec) { _, _ = b.runCmdline(m) }

func (b *bench) process() []row {
	b.warmCache(bigCopy)
	var copies runs[savedRun]
	for range b.rounds {
		copies.add(func() (savedRun, error) { return b.runCmdline(bigCopy) })
	}
	rows := []row{{"Whole process, " + line{bigCopy}.label(), seconds, atMost(0.6), copies.samples(savedRun.wallTime), nil}}
	for _, each := range []struct {
		preset string
		limit  float64
	}{{"relu", 5}, {"overlap", 8}, {"nvbw", 5}} {
		var ours runs[output]
		for range 2 {
			ours.add(func() (output, error) { return b.run(&b.ours, each.preset) })
		}
		took := ours.samples(func(out output) (float64, error) { return out.seconds, nil })
		rows = append(rows, row{"Whole process, `" + each.preset + "`", seconds, atMost(each.limit), took, nil})
	}
	return rows
}

func (b *bench) scale() []row {
	small, fromHost := transferSpec{"G0", "G0", "G0", 4, mib}, transferSpec{"C0", "G0", "G0", 4, 512 * mib}
	b.warmCache(small)
	b.warmCache(fromHost)
	thousand, _ := b.runRepeated(small, 1000)
	tenThousand, longPeak := b.runRepeated(small, 10000)
	hostRun, hostPeak := b.runRepeated(fromHost, 1)
	_, driverPeak, driverErr := b.runWatched(&b.self, probeCommand, "driver")

	excess := func(run samples, peak, buffers int64) samples {
		err := cmp.Or(run.err, driverErr)
		if err == nil && peak < buffers {
			err = fmt.Errorf("the peak of %d bytes leaves out the host buffers", peak)
		}
		return once(float64(peak-buffers-driverPeak)/1e6, err)
	}
	if driverErr == nil {
		b.notes = append(b.notes, fmt.Sprintf("the driver's own memory is %.1f MB", float64(driverPeak)/1e6))
	}
	return []row{
		{"1,000 lines of " + line{small}.label(), seconds, atMost(5), thousand, nil},
		{"10,000 lines, against 1,000", seconds, atMost(11), tenThousand, &thousand},
		{"Memory, 10,000 lines", megabytes, below(100), excess(tenThousand, longPeak, 0), nil},
		{"Memory, " + line{fromHost}.label(), megabytes, below(100), excess(hostRun, hostPeak, fromHost.bytes), nil},
	}
}

// runRepeated runs a config that has one line many times, and returns its time and its peak memory.
func (b *bench) runRepeated(m transferSpec, count int) (wallTime samples, peak int64) {
	path, err := b.writeConfig(strings.Repeat(m.basic()+"\n", count))
	if err != nil {
		return samples{err: err}, 0
	}
	out, peak, err := b.runWatched(&b.ours, "--format", "json", path, m.size())
	r, err := b.readOurs(slices.Repeat([]line{{m}}, count), out, err)
	if err != nil {
		return samples{err: err}, 0
	}
	return once(r.wallTime()), peak
}

func (b *bench) allocations() []row {
	var rows []row
	for _, text := range []string{"4 4 (G0 G0 G0) (C0 D0 G0) (G0 T0 G0) (G0 B0 C0)", "1 2 C0 C0 C0"} {
		out, err := b.run(&b.self, probeCommand, "allocations", text)
		count, parseErr := strconv.Atoi(lastLine(out.stdout))
		if count < 0 {
			parseErr = fmt.Errorf("the longer run made %d allocations fewer", -count)
		}
		rows = append(rows, row{"Allocations while timing, `" + text + "`", objects, atMost(0), once(float64(count), cmp.Or(err, parseErr)), nil})
	}
	return rows
}
