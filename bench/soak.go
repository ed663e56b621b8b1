package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// soakGroup runs only when it is asked for, because it takes minutes.
	soakGroup = "soak"
	// A soak is judged in parts, of which the first is the warm-up.
	soakParts = 5
	// soakSamples is how often each kind of memory is read, if reading is quick enough.
	soakSamples = 600
	// soakGrowth is in MB. It allows for the buffers of one test, which a reading may always have caught.
	soakGrowth = 16
)

// A gauge holds the readings of one kind of memory, in MB, for each part of a soak.
type gauge struct {
	name  string
	read  func(pid int) (bytes int64, err error)
	parts [soakParts][]float64
	// err is why the latest reading that failed did.
	err error
}

var soakVerdict = regexp.MustCompile(`^Verdict: pass \((\d+) tests? ok\)(?:$|: data was right)`)

func (b *bench) soak() []row {
	args := []string{"rsweep", "1M", "--sweep-max", "8", "--sweep-rand-bytes", "--sweep-seed", "1", "--sweep-file", os.DevNull,
		"--sweep-time-limit", fmt.Sprint(int(b.soakFor.Seconds()))}
	host := &gauge{name: "Resident memory", read: residentBytes}
	own, whole := &gauge{name: "Device memory of the process"}, &gauge{name: "Device memory of all processes"}
	gauges := []*gauge{host}
	if len(b.machine.GPUs) > 0 {
		uuid := b.machine.GPUs[0].UUID
		own.read = func(pid int) (int64, error) { return b.processDeviceBytes(uuid, pid) }
		whole.read = func(int) (int64, error) { return b.deviceBytes(uuid) }
		args, gauges = append(args, "--num-gpu-devices", "1"), append(gauges, own, whole)
	}
	tests, err := b.runSampled(gauges, args)
	if err == nil {
		b.notes = append(b.notes, fmt.Sprintf("`%s` ran %s tests, and all passed", strings.Join(args, " "), tests))
	}
	device := own
	switch _, unknown := own.growth(); {
	case own.read == nil:
		own.err = skip("there is no GPU")
	case unknown != nil && err == nil:
		device = whole
		b.notes = append(b.notes, fmt.Sprintf("the device's figure includes any other process on the GPU, because %v", unknown))
	}
	var rows []row
	for _, g := range []*gauge{host, device} {
		growth, unknown := g.growth()
		unknown = cmp.Or(err, unknown)
		if unknown == nil {
			b.notes = append(b.notes, g.String())
		}
		rows = append(rows, row{fmt.Sprintf("%s, growth in %v", g.name, b.soakFor), megabytes, atMost(soakGrowth), once(growth, unknown), nil})
	}
	return rows
}

// runSampled runs our binary while it reads the gauges, and returns the number of tests that passed.
func (b *bench) runSampled(gauges []*gauge, args []string) (tests string, err error) {
	if err := b.ours.ready(); err != nil {
		return "", err
	}
	// The sweep's clock starts later than ours, so no reading is of a process that is letting go of its memory.
	began := time.Now()
	sample := func(ctx context.Context, pid int) {
		for ticks := time.Tick(b.soakFor / soakSamples); ctx.Err() == nil && time.Since(began) < b.soakFor; <-ticks {
			for _, g := range gauges {
				bytes, err := g.read(pid)
				if part := int(time.Since(began) * soakParts / b.soakFor); part < soakParts {
					g.add(part, bytes, err)
				}
			}
		}
	}
	out, err := b.observe(b.soakFor+b.limit, sample, b.ours.path, args...)
	found := soakVerdict.FindStringSubmatch(lastLine(out.stdout))
	if err != nil || found == nil {
		return "", cmp.Or(err, fmt.Errorf("the sweep ended with %.200q", lastLine(out.stdout)))
	}
	return found[1], nil
}

func (g *gauge) add(part int, bytes int64, err error) {
	if err != nil {
		g.err = err
		return
	}
	g.parts[part] = append(g.parts[part], float64(bytes)/1e6)
}

// growth is from the least reading after the warm-up to the least at the end. Buffers come and go with each test, but a leak lifts the floor.
func (g *gauge) growth() (float64, error) {
	if slices.ContainsFunc(g.parts[1:], func(readings []float64) bool { return len(readings) == 0 }) {
		return 0, cmp.Or(g.err, errors.New("the run is too short for a reading in each fifth"))
	}
	return slices.Min(g.parts[soakParts-1]) - slices.Min(g.parts[1]), nil
}

// String is for a gauge that has a growth.
func (g *gauge) String() string {
	var ranges []string
	count := 0
	for _, readings := range g.parts[1:] {
		ranges = append(ranges, fmt.Sprintf("%.1f to %.1f", slices.Min(readings), slices.Max(readings)))
		count += len(readings)
	}
	return fmt.Sprintf("%s in each fifth after the first, from %d readings: %s MB", strings.ToLower(g.name), count, strings.Join(ranges, "; "))
}

var residentLine = regexp.MustCompile(`(?m)^VmRSS:\s*([1-9]\d*) kB$`)

func residentBytes(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	found := residentLine.FindSubmatch(status)
	if found == nil {
		return 0, cmp.Or(err, errors.New("the kernel does not report resident memory"))
	}
	size, err := strconv.ParseInt(string(found[1]), 10, 64)
	return size * kib, err
}

// processDeviceBytes fails in most containers, where the driver knows a process by another number.
func (b *bench) processDeviceBytes(uuid string, pid int) (int64, error) {
	text, err := b.askSMI(uuid, "--query-compute-apps=pid,used_memory")
	for line := range strings.Lines(text) {
		if used, ours := strings.CutPrefix(line, fmt.Sprint(pid, ",")); ours {
			return mebibytes(used)
		}
	}
	return 0, cmp.Or(err, errors.New("nvidia-smi does not list our process"))
}

func (b *bench) deviceBytes(uuid string) (int64, error) {
	text, err := b.askSMI(uuid, "--query-gpu=memory.used")
	if err != nil {
		return 0, err
	}
	return mebibytes(text)
}

// askSMI names the GPU by its UUID, since CUDA and nvidia-smi may number it differently.
func (b *bench) askSMI(uuid, query string) (string, error) {
	ctx, cancel := context.WithTimeout(b.ctx, b.limit)
	defer cancel()
	text, err := exec.CommandContext(ctx, "nvidia-smi", "--id="+uuid, query, "--format=csv,noheader,nounits").Output()
	if err != nil {
		return "", fmt.Errorf("nvidia-smi: %w", err)
	}
	return string(text), nil
}

// mebibytes takes 0 for no answer, since a context alone has more.
func mebibytes(text string) (int64, error) {
	text = strings.TrimSpace(text)
	if size, err := strconv.ParseInt(text, 10, 64); err == nil && size > 0 {
		return size * mib, nil
	}
	return 0, fmt.Errorf("nvidia-smi gives the memory in use as %q", text)
}
