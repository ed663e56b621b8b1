package latency

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/engine/probe"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// ChainBytes is the size of nvbandwidth's chain.
const ChainBytes = 2 << 20

// Chase is the preset chase.
func Chase() command.Command {
	size := settings.Size.WithDefault(fmt.Sprint(ChainBytes>>20, "M")).WithHelp("Bytes in the chain").WithDetail("")
	return command.Command{
		Name: "chase", Summary: "Time one load from each GPU to host, local and peer memory", Example: "chase 256M --num-gpu-devices 1", Title: "Chase",
		Settings: []settings.Any{size, shared.NumNodes, shared.NumGPUs, probeIterations("3"), settings.Warmups.WithDefault("1"), settings.NoLoad},
		OwnCSV:   true, Columns: []string{"GPU", "Memory", "Latency(ns)", "Min(ns)", "Max(ns)", "Bytes", "FitsInCache"},
		Run: runChase,
	}
}

func runChase(r *runner.Runner) error {
	if r.Options.Bytes < probe.MinChainBytes || r.Options.Bytes > probe.MaxChainBytes {
		return settings.Size.Reject(r.Settings, fmt.Sprintf("from %dK to %dG for a chain", probe.MinChainBytes>>10, probe.MaxChainBytes>>30))
	}
	gpus, err := shared.RequireGPUs(r)
	if err != nil {
		return err
	}
	places, err := shared.Devices(r)
	if err != nil {
		return err
	}
	r.Expect(len(gpus) * len(places))
	matrix := text.Matrix(places)
	r.Printf("Latency of one load in ns, along a chain of %d bytes with a link every %d\n%s", r.Options.Bytes, abi.LinkBytes, matrix.Header(`GPU\MEMORY`))
	var (
		notes text.Footnotes
		means [3][]result.Number
	)
	for _, gpu := range gpus {
		tests := make([]result.Test, len(places))
		for i, place := range places {
			tests[i] = chaseCell(r, gpu, place, &notes)
			if reach := chaseReach(gpu, place); tests[i].Status != result.Skipped {
				means[reach] = append(means[reach], ChaseLatency(tests[i]).Mean)
			}
		}
		row := func(label string, pick func(result.Series) result.Number) {
			r.Print(matrix.Row(label, func(i int) string { return tests[i].Cell("%.2f", pick(ChaseLatency(tests[i]))) }))
		}
		row(gpu.Name(), func(s result.Series) result.Number { return s.Mean })
		if r.Style().Iterations {
			row("min", func(s result.Series) result.Number { return s.Min })
			row("max", func(s result.Series) result.Number { return s.Max })
		}
	}
	mean := func(reach int) string { return shared.SummariseAll(means[reach]).Mean.Text("%.2f") }
	r.Printf("Averages: host %s, local %s, peer %s\n%s", mean(chaseHost), mean(chaseLocal), mean(chasePeer), &notes)
	return nil
}

// Where a chain lies, as the GPU that follows it sees it.
const (
	chaseHost = iota
	chaseLocal
	chasePeer
)

func chaseReach(gpu, place result.Device) int {
	switch {
	case !place.GPU:
		return chaseHost
	case place == gpu:
		return chaseLocal
	}
	return chasePeer
}

// ChaseLatency returns the time of one load in a test of a chain.
func ChaseLatency(test result.Test) result.Series { return test.Probe.Series(probe.ChaseLatency) }

// chaseCell runs the probe of one cell, and writes its footnotes and its CSV row.
func chaseCell(r *runner.Runner, gpu, place result.Device, notes *text.Footnotes) result.Test {
	mem := transfer.Mem{Kind: transfer.Pinned, Index: place.Index}
	if place.GPU {
		mem.Kind = transfer.Device
	}
	test := r.Probe(probe.Chase{GPU: gpu.Index, Mem: mem, Bytes: r.Options.Bytes},
		runner.Case{Labels: map[string]string{"row": gpu.String(), "column": place.String()}})
	route := fmt.Sprintf("%s->%s->N", place, gpu)
	notes.AddAs(route, test)
	cache, cacheBytes := chainCache(r.Machine, place)
	fits := r.Options.Bytes <= cacheBytes
	if fits && test.Status == result.OK {
		notes.Note(fmt.Sprintf("the chain fits in %s, so this may be that cache's latency", cache), route)
	}
	latency := ChaseLatency(test)
	r.Rows([]string{
		gpu.Name(), place.Name(), latency.Mean.Cell("%.2f"), latency.Min.Cell("%.2f"), latency.Max.Cell("%.2f"),
		fmt.Sprint(r.Options.Bytes), fmt.Sprint(fits),
	})
	return test
}

// chainCache describes the cache that stands before a device's memory, whoever reads it.
func chainCache(machine transfer.Topology, place result.Device) (name string, bytes int64) {
	if place.GPU {
		return "the L2 cache of the GPU that holds it", machine.GPUs[place.Index].CacheBytes
	}
	return "the last-level cache of its node", machine.Nodes[place.Index].CacheBytes
}

// probeIterations is NUM_ITERATIONS for a preset of probes, which run a set number of times.
func probeIterations(count string) settings.Any {
	iterations := settings.Iterations.WithDefault(count)
	iterations.Type, iterations.Detail = settings.Int(1, probe.MaxIterations), ""
	return iterations
}
