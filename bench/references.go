package main

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// rates is the measurements that one run of another program printed, by the name of the case.
type rates struct {
	byName  map[string]float64
	seconds float64
	// exit is set if the program failed. What it printed before that still counts.
	exit error
}

func (b *bench) runReference(p *program, parse func(string) map[string]float64, args ...string) (rates, error) {
	out, err := b.run(p, args...)
	r := rates{parse(out.stdout), out.seconds, err}
	if len(r.byName) == 0 {
		return r, cmp.Or(err, fmt.Errorf("%s printed no figures; its last line is %.200q", p.path, lastLine(out.stdout)))
	}
	return r, nil
}

// bestOf returns the way to read the highest of some cases, all of which must be there.
func bestOf(names ...string) func(rates) (float64, error) {
	return func(r rates) (best float64, err error) {
		for _, name := range names {
			if r.byName[name] <= 0 {
				return 0, cmp.Or(r.exit, fmt.Errorf("the reference has no valid figure for %q", name))
			}
			best = max(best, r.byName[name])
		}
		return best, nil
	}
}

// decimal gives 0 for what is not a number, and [bestOf] takes that for no measurement.
func decimal(text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return 0
	}
	return value
}

var ceilingRow = regexp.MustCompile(`(?m)^(\w+) +(\d+)M blk +(\d+) reg +(\S+) .* bulk +(\S+)(.*)$`)

func ceilingName(operation string, m transferSpec, kernel string) string {
	return fmt.Sprintf("%s %dM %d %s", operation, m.bytes/mib, m.count, kernel)
}

// parseCeiling reads rows like "copy 256M blk 4 reg 195.0 1024t*u8 bulk 201.0 16K*8/1".
// WRONG at the end means that the bulk copy gave wrong data.
func parseCeiling(text string) map[string]float64 {
	found := map[string]float64{}
	for _, row := range ceilingRow.FindAllStringSubmatch(text, -1) {
		m := transferSpec{bytes: int64(decimal(row[2])) * mib, count: int(decimal(row[3]))}
		found[ceilingName(row[1], m, "reg")] = decimal(row[4])
		if !strings.Contains(row[6], "WRONG") {
			found[ceilingName(row[1], m, "bulk")] = decimal(row[5])
		}
	}
	return found
}

var smallCeilingRow = regexp.MustCompile(`(?m)^(\w+) +(\d+)K blocks +\d+ call +(\S+) +\S+ kernel +(\S+) `)

func smallCeilingName(route string, bytes int64, by string) string {
	return fmt.Sprintf("%s %dK %s", route, bytes/kib, by)
}

// parseSmallCeiling reads rows like "in 64K blocks 32 call 10.9 11.2 kernel 6.2 6.3", and makes rates of the median times.
func parseSmallCeiling(text string) map[string]float64 {
	found := map[string]float64{}
	for _, row := range smallCeilingRow.FindAllStringSubmatch(text, -1) {
		bytes := int64(decimal(row[2])) * kib
		for by, median := range map[string]float64{"call": decimal(row[3]), "kernel": decimal(row[4])} {
			if median > 0 {
				found[smallCeilingName(row[1], bytes, by)] = float64(bytes) / 1e3 / median
			}
		}
	}
	return found
}

func cpuCeilingName(kernel string, threads int) string { return fmt.Sprintf("%s %d", kernel, threads) }

// parseCPUCeiling reads rows like "threads 4 memcpy 34.3 copy 30.4".
func parseCPUCeiling(text string) map[string]float64 {
	found := map[string]float64{}
	for row := range strings.Lines(text) {
		words := strings.Fields(row)
		for i := 2; i+1 < len(words) && words[0] == "threads"; i += 2 {
			found[cpuCeilingName(words[i], int(decimal(words[1])))] = decimal(words[i+1])
		}
	}
	return found
}

var (
	upstreamTest = regexp.MustCompile(`(?m)^Test \d+:`)
	// The bars are ASCII up to v1.65, and box characters after it.
	upstreamExecutor = regexp.MustCompile(`Executor: +GPU 00[ |│]+(\S+) GB/s[ |│]+\S+ ms[ |│]+(\d+) bytes`)
)

// upstreamName has the size in it, so that a size that upstream misread gives no measurement.
func upstreamName(position int, bytes int64) string {
	return fmt.Sprintf("test %d, %d bytes", position+1, bytes)
}

// parseUpstream reads the executor's row of each test that has no error.
func parseUpstream(text string) map[string]float64 {
	found := map[string]float64{}
	for i, test := range upstreamTest.Split(text, -1)[1:] {
		if row := upstreamExecutor.FindStringSubmatch(test); row != nil && !strings.Contains(test, "[ERROR]") {
			found[upstreamName(i, int64(decimal(row[2])))] = decimal(row[1])
		}
	}
	return found
}

// A case is its name, a title, the numbers of the GPUs, and a row with a measurement for each GPU.
var nvbandwidthCase = regexp.MustCompile(`(?m)^Running (\w+)\.\n.*\((?:GB/s|ns)\)\n[ \d]+\n +0 +(\S+)`)

// parseNVBandwidth reads the measurement of GPU 0 in each case. The line SUM would add up all GPUs.
func parseNVBandwidth(text string) map[string]float64 {
	found := map[string]float64{}
	for _, each := range nvbandwidthCase.FindAllStringSubmatch(text, -1) {
		found[each[1]] = decimal(each[2])
	}
	return found
}
