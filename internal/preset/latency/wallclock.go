package latency

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/engine/probe"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
)

var (
	useBarrier = settings.NewSwitch("USE_BARRIER", "1", "The blocks wait for each other before they read the clock").
			WithDetail("With 0 each reads it as it starts.")
	clockBlocks = settings.Setting[int]{
		Name: "USE_BLOCKCOUNT", Type: settings.Int(0, settings.Unbounded), Default: "0",
		Help:   "Blocks to compare; 0 is one for each SM",
		Detail: "There must be at least 2, and at most 16 for each SM.",
	}
	clockReads = settings.Setting[int]{
		Name: "NUM_TIMESTAMPS", Type: settings.Int(0, probe.MaxClockReads), Default: "10000",
		Help: "Reads over which the cost of one is measured",
	}
	chipletMask = settings.Setting[string]{
		Name: "XCC_MASK", Type: settings.Text,
		Help: "Leaves chiplets of an AMD GPU out; it has no effect",
	}
)

// A cycle of the GPU's clock is a nanosecond.
const microsecondsInCycle = 1e-3

// clockColumns are upstream's, and then ours.
var clockColumns = []string{"Rank", "GPU", "Iter", "Delta(cycles)", "Delta(usec)", "TS cost(usec)", "Tick(cycles)", "SMs"}

// WallClock is the preset wallclock.
func WallClock() command.Command {
	return command.Command{
		Name: "wallclock", Summary: "Compare the GPU's clock across its SMs", Example: "wallclock --use-barrier=0", Title: "WallClock",
		Settings: []settings.Any{useBarrier, clockBlocks, clockReads, chipletMask, shared.NumGPUs, probeIterations(settings.Iterations.Default), settings.NoLoad},
		OwnCSV:   true, Columns: clockColumns,
		Run: runWallClock,
	}
}

func runWallClock(r *runner.Runner) error {
	gpus, err := shared.RequireGPUs(r)
	if err != nil {
		return err
	}
	if chipletMask.Given(r.Settings) {
		r.Warn(chipletMask.Name + " is for AMD hardware and has no effect here: CUDA shows no chiplets, so blocks on different SMs are compared")
	}
	r.Expect(len(gpus))
	r.Print("Spread of the GPU's clock over the blocks of one launch. A cycle is 1 ns\n")
	table := text.Table{Borders: r.Style().Borders, Groups: []int{3, 6}}
	table.Heading(clockColumns...)
	var notes text.Footnotes
	var spreads []result.Number
	for _, gpu := range gpus {
		test := r.Probe(probe.WallClock{
			GPU: gpu.Index, Blocks: cmp.Or(clockBlocks.Get(r.Settings), r.Machine.GPUs[gpu.Index].SMs),
			Barrier: useBarrier.Get(r.Settings), Reads: clockReads.Get(r.Settings),
		}, runner.Case{})
		notes.AddAs(gpu.String(), test)
		if test.Status != result.Skipped {
			spreads = append(spreads, test.Probe.Series(probe.ClockSpread).Mean)
		}
		row := func(label string, pick func(result.Series) result.Number) {
			keys := append(shared.Itoas(0, gpu.Index), label)
			table.Row(slices.Concat(keys, clockCells(test, pick, test.Cell))...)
			r.Rows(slices.Concat(keys, clockCells(test, pick, shared.CSVCell)))
		}
		for i := 0; r.Style().Iterations && i < test.Iterations; i++ {
			row(fmt.Sprint(i), func(s result.Series) result.Number { return s.Samples[i] })
		}
		row("AVG", func(s result.Series) result.Number { return s.Mean })
	}
	table.Rule()
	all := shared.SummariseAll(spreads)
	r.Printf("%s%s\nMinimum Delta detected: %s\nMaximum Delta detected: %s\n", &table, &notes, cycles(all.Min), cycles(all.Max))
	return nil
}

func clockCells(test result.Test, pick func(result.Series) result.Number, cell shared.CellWriter) []string {
	of := func(quantity probe.Quantity) result.Number { return pick(test.Probe.Series(quantity)) }
	return []string{
		cell("%.2f", of(probe.ClockSpread)), cell("%.2f", of(probe.ClockSpread).Times(microsecondsInCycle)),
		cell("%.4f", of(probe.ClockRead).Times(microsecondsInCycle)), cell("%.0f", of(probe.ClockTick)), cell("%.0f", of(probe.ClockSMs)),
	}
}

func cycles(f result.Number) string {
	return fmt.Sprintf("%s cycles (%s usec)", f.Text("%.2f"), f.Times(microsecondsInCycle).Text("%.2f"))
}
