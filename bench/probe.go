package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/go-transferbench/transferbench/cudaops"
	"github.com/go-transferbench/transferbench/executor"
	"github.com/go-transferbench/transferbench/parser"
	"github.com/go-transferbench/transferbench/transfer"
)

// probeCommand is the first argument with which the benchmark runs itself, for
// measurements that need a fresh process.
const probeCommand = "probe"

func probe(args []string, stdout, stderr io.Writer) error {
	switch {
	case len(args) == 1 && args[0] == "driver":
		return openDriver()
	case len(args) == 2 && args[0] == "allocations":
		return printAllocations(args[1], stdout)
	case len(args) >= 2 && args[0] == "peak":
		return printPeak(args[1:], stdout, stderr)
	default:
		return fmt.Errorf("unknown probe %q", args)
	}
}

func openDriver() error {
	system, err := cudaops.Open()
	if err != nil {
		return err
	}
	// The first allocation opens the GPU's context.
	word, err := system.Alloc(0, transfer.Device, 4)
	if err == nil {
		err = word.Free()
	}
	return cmp.Or(err, system.Close())
}

// runWatched runs a program and also returns its peak resident bytes. Linux starts a child's
// peak at its parent's, and ours grows with the JSON that we read, so a small process goes between.
func (b *bench) runWatched(p *program, args ...string) (output, int64, error) {
	if err := p.ready(); err != nil {
		return output{}, 0, err
	}
	out, err := b.run(&b.self, append([]string{probeCommand, "peak", p.path}, args...)...)
	peak, parseErr := strconv.ParseInt(lastLine(out.stderr), 10, 64)
	return out, peak, cmp.Or(err, parseErr)
}

// printPeak runs a command, and ends stderr with its peak resident bytes.
func printPeak(args []string, stdout, stderr io.Writer) error {
	var messages strings.Builder
	command := exec.Command(args[0], args[1:]...)
	command.Stdout, command.Stderr = stdout, &messages
	if err := command.Run(); err != nil {
		return fmt.Errorf("%w: %s", err, lastLine(messages.String()))
	}
	peak := command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss * kib
	if peak == 0 {
		return errors.New("this kernel does not report peak memory")
	}
	fmt.Fprintln(stderr, peak)
	return nil
}

// printAllocations prints how many more heap objects 1,100 iterations of a line take than 100.
func printAllocations(text string, stdout io.Writer) (err error) {
	runtime.GOMAXPROCS(runtime.NumCPU() + 2)
	engine, err := executor.Open(executor.Config{})
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, engine.Close()) }()
	test, err := parser.Line(text, engine.Topology())
	if err != nil {
		return err
	}
	// The Go runtime now and then adds a few of its own, so each count is the least of several.
	least := [2]int64{math.MaxInt64, math.MaxInt64}
	for range 5 {
		for i, iterations := range []int{100, 1100} {
			startSpareThreads(2 * runtime.GOMAXPROCS(0))
			// Set-up and validation are left out, since what they allocate varies from run to run.
			var stats [transfer.BeforeValidation + 1]runtime.MemStats
			pause := func(at transfer.Stage, _ [][]transfer.Buffer) error {
				runtime.ReadMemStats(&stats[at])
				return nil
			}
			options := transfer.Options{Bytes: mib, Iterations: iterations, Pause: pause}
			if _, err := engine.Run(context.Background(), test, options); err != nil {
				return err
			}
			least[i] = min(least[i], int64(stats[transfer.BeforeValidation].Mallocs-stats[transfer.BeforeWarmups].Mallocs))
		}
	}
	fmt.Fprintln(stdout, least[1]-least[0])
	return nil
}

// startSpareThreads leaves the Go runtime with idle threads. It otherwise replaces those that ended
// with the last test whenever it first needs them, at about 7 objects each however long a run is.
func startSpareThreads(count int) {
	var locked, done sync.WaitGroup
	locked.Add(count)
	for range count {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}
