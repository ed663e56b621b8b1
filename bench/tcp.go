package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-transferbench/transferbench/internal/defaults"
)

// iperf3Block is what iperf3 writes and reads at a time, unless told otherwise.
const iperf3Block = 128 * kib

func (b *bench) tcp() []row {
	var rows []row
	for _, connections := range []int{1, 4} {
		whole := transferSpec{"R0C0", "R0E0", "R1C0", connections, defaults.Bytes}
		block := whole
		block.bytes = iperf3Block * int64(connections)
		// Both move as much in an iteration.
		repeats := whole.bytes / block.bytes
		var (
			inCache, inMemory runs[savedRun]
			copying, lending  runs[float64]
		)
		for range b.rounds {
			inCache.add(func() (savedRun, error) {
				return b.runRanks([]line{{block}}, "--num-iterations=-1", fmt.Sprint("--num-subiterations=", repeats))
			})
			lending.add(func() (float64, error) { return b.runIperf3(connections, "--zerocopy") })
			inMemory.add(func() (savedRun, error) { return b.runRanks([]line{{whole}}, "--num-iterations=-1") })
			copying.add(func() (float64, error) { return b.runIperf3(connections) })
		}
		asItIs := func(rate float64) (float64, error) { return rate, nil }
		plain, zeroCopy := copying.samples(asItIs), lending.samples(asItIs)
		repeated := fmt.Sprintf("%s, %d repeats", line{block}.label(), repeats)
		rows = append(rows,
			row{line{whole}.label(), gbps, atLeast(0.95), inMemory.samples(executorRate.of(0)), &plain},
			row{repeated, gbps, atLeast(0.95), inCache.samples(executorRate.of(0)), &plain},
			row{repeated + ", against `--zerocopy`", gbps, atLeast(0.95), inCache.samples(executorRate.of(0)), &zeroCopy})
	}
	return rows
}

// runIperf3 returns the GB/s of one second.
func (b *bench) runIperf3(connections int, flags ...string) (float64, error) {
	port, err := freePort()
	if err != nil {
		return 0, err
	}
	finish := b.beside(&b.iperf3, nil, "--server", "--one-off", "--bind", loopback, "--port", port)
	flags = append(flags, "--client", loopback, "--port", port, "--parallel", strconv.Itoa(connections), "--time", "1", "--json")
	// The server takes a moment to listen.
	const pause, tries = 100 * time.Millisecond, 50
	for try := 1; ; try++ {
		time.Sleep(pause)
		out, exit := b.run(&b.iperf3, flags...)
		rate, err := parseIperf3(out.stdout, exit, connections)
		if err == nil || try == tries || !strings.Contains(err.Error(), "Connection refused") {
			return rate, finish(err)
		}
	}
}

// parseIperf3 reads the receiver's total. iperf3 may report an error and still exit with 0.
func parseIperf3(text string, exit error, connections int) (float64, error) {
	var report struct {
		Error string
		End   struct {
			Streams  []struct{}
			Received struct {
				Rate float64 `json:"bits_per_second"`
			} `json:"sum_received"`
		}
	}
	switch err := json.NewDecoder(strings.NewReader(text)).Decode(&report); {
	case err != nil:
		return 0, cmp.Or(exit, fmt.Errorf("iperf3's output is not JSON: %w", err))
	case report.Error != "":
		return 0, errors.New("iperf3: " + report.Error)
	case exit != nil:
		return 0, exit
	case len(report.End.Streams) != connections || report.End.Received.Rate <= 0:
		return 0, fmt.Errorf("iperf3 gave no figure for %d connections", connections)
	}
	return report.End.Received.Rate / 8e9, nil
}
