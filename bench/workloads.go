package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

var (
	tops   = unit{"%.0f", " TOP/s", false}
	tflops = unit{"%.1f", " TFLOP/s", false}
)

// computed is the workloads of one run of a preset.
type computed []result.Workload

// runWorkloads runs a preset on GPU 0. It accepts a run that failed, since some of its shapes may have passed.
func (b *bench) runWorkloads(args ...string) (all computed, err error) {
	out, exit := b.run(&b.ours, append([]string{"--format", "json", "--gpu-indices", "0"}, args...)...)
	document, err := readDocument(out.stdout, exit)
	switch {
	case err != nil:
		return nil, err
	case len(document.Tests) == 0 && len(document.Errors) > 0:
		return nil, errors.New(document.Errors[0])
	case exit != nil && document.Verdict == result.Pass:
		return nil, exit
	}
	b.notes = append(b.notes, document.Warnings...)
	for _, test := range document.Tests {
		all = append(all, test.Workloads...)
	}
	return all, nil
}

// best returns the fastest of the workloads whose shape begins so. There is none unless all of them were checked.
func (c computed) best(shape string) (best result.Workload, err error) {
	for _, w := range c {
		switch {
		case w.Exe != result.Location{}.GPU(0) || !strings.HasPrefix(w.Shape+" ", shape+" "):
		case w.Status != result.OK:
			return w, fmt.Errorf("our test %s: %s", w.Status, w.Reason)
		case !w.Validated:
			return w, errNotValidated
		case w.Rate.Above(best.Rate):
			best = w
		}
	}
	if best.Status != result.OK {
		return best, fmt.Errorf("our run has no figure for %s on G0", shape)
	}
	return best, nil
}

// rateOf returns the way to read the rate of a shape, which must have come from cuBLASLt if that is asked for.
func rateOf(shape string, by transfer.Implementation) func(computed) (float64, error) {
	return func(c computed) (float64, error) {
		w, err := c.best(shape)
		if err == nil && by == transfer.CuBLASLt && w.Method.Implementation != by {
			err = skip(fmt.Sprintf("ours did not run through cuBLASLt, but %s", w.Method))
		}
		return number(w.Rate), err
	}
}

// bestBatchOf is as [rateOf], but takes the fastest iteration, as torch_baseline.py does.
func bestBatchOf(shape string, by transfer.Implementation) func(computed) (float64, error) {
	return func(c computed) (fastest float64, err error) {
		if _, err := rateOf(shape, by)(c); err != nil {
			return 0, err
		}
		w, err := c.best(shape)
		for _, rate := range w.Rates() {
			fastest = max(fastest, number(rate))
		}
		return fastest, err
	}
}

func peakOf(shape string) func(computed) (float64, error) {
	return func(c computed) (float64, error) {
		w, err := c.best(shape)
		peak, known := w.Peak.Value()
		if !known {
			err = cmp.Or(err, errors.New("the memory's peak is unknown"))
		}
		return peak, err
	}
}

func (b *bench) workloads() []row {
	var (
		relu, pool, binary, library, batched, own runs[computed]
		torch, ceiling                            runs[rates]
	)
	add := func(to *runs[computed], args ...string) {
		to.add(func() (computed, error) { return b.runWorkloads(args...) })
	}
	for range b.rounds {
		add(&relu, "relu")
		add(&pool, "avgpool")
		add(&binary, "bgemm")
		add(&library, "gemm")
		add(&batched, "gemm", "--num-warmups", "1", "--num-iterations", "5", "--num-subiterations", "40")
		add(&own, "gemm", "--gemm-own-kernel")
		torch.add(b.runTorch)
		ceiling.add(func() (rates, error) { return b.runReference(&b.ceiling, parseCeiling) })
	}
	theirs := func(name string) *samples { return new(torch.samples(bestOf(name))) }

	small, large := relu.samples(rateOf(fmt.Sprint("elements=", 16*mib), transfer.OwnKernel)), relu.samples(rateOf(fmt.Sprint("elements=", gib), transfer.OwnKernel))
	rows := []row{
		{"`relu` at 16M, against PyTorch", gbps, above(1), small, theirs("relu int8 16M")},
		{"`relu` at 1G, against PyTorch", gbps, above(1), large, theirs("relu int8 1G")},
		{"`relu` at 1G, against the traffic of `ceiling.cu`'s best copy", gbps, atLeast(0.97), large, new(ceiling.samples(copyTraffic))},
	}
	for _, p := range poolings() {
		ours := pool.samples(rateOf(p.shape, transfer.OwnKernel))
		rows = append(rows,
			row{p.what + ", against the memory's peak", gbps, atLeast(p.share), ours, new(pool.samples(peakOf(p.shape)))},
			row{p.what + ", against PyTorch", gbps, noTarget, ours, theirs(p.torchName)})
	}
	const bits, cube, torchProduct = "m=8192 k=8192 bits=8192", "m=16384 n=16384 k=16384", "bf16 product 16384"
	b.noteMethod("`bgemm`", &binary, bits)
	b.noteMethod("`gemm`", &library, cube)
	b.noteMethod("`gemm --gemm-own-kernel`", &own, cube)
	return append(rows,
		row{"`bgemm`, against PyTorch's int8 product", tops, atLeast(3), binary.samples(rateOf(bits, transfer.OwnKernel)), theirs("int8 product 8192")},
		row{"`gemm` through cuBLASLt, against PyTorch", tflops, atLeast(0.98), library.samples(rateOf(cube, transfer.CuBLASLt)), theirs(torchProduct)},
		row{"The same, as the best of 5 batches of 40", tflops, atLeast(0.98), batched.samples(bestBatchOf(cube, transfer.CuBLASLt)), theirs(torchProduct)},
		row{"`gemm` by our own kernel, against PyTorch", tflops, atLeast(0.5), own.samples(rateOf(cube, transfer.OwnKernel)), theirs(torchProduct)})
}

func (b *bench) noteMethod(what string, r *runs[computed], shape string) {
	for _, round := range r.results {
		if w, err := round.best(shape); err == nil {
			b.notes = append(b.notes, fmt.Sprintf("%s ran as: %s", what, w.Method))
		}
	}
}

// A pooling is one case of avgpool, with the share of the peak that it should reach.
type pooling struct {
	what, shape, torchName string
	share                  float64
}

const poolShape = "batch=32 channels=64 height=224 width=224 window_h=%[1]d window_w=%[1]d stride_h=%[2]d stride_w=%[2]d type=%[3]s direction=%[4]s"

func poolings() (all []pooling) {
	for _, element := range []string{"float32", "bfloat16"} {
		for _, each := range []struct{ window, stride int }{{2, 2}, {3, 1}} {
			for _, direction := range []string{"forward", "backward"} {
				window := fmt.Sprintf("%[1]dx%[1]d", each.window)
				all = append(all, pooling{
					what:      fmt.Sprintf("`avgpool` %s, %s, %s stride %d", direction, element, window, each.stride),
					shape:     fmt.Sprintf(poolShape, each.window, each.stride, element, direction),
					torchName: fmt.Sprintf("avgpool %s %s/%d %s", element, window, each.stride, direction),
					share:     map[string]float64{"float32": 0.75, "bfloat16": 0.6}[element],
				})
			}
		}
	}
	return all
}

// copyTraffic returns the bytes read plus written by the fastest of ceiling.cu's kernels that copy 1G, however many blocks it has.
func copyTraffic(r rates) (traffic float64, err error) {
	for name, gbps := range r.byName {
		if strings.HasPrefix(name, "copy 1024M ") {
			traffic = max(traffic, 2*gbps)
		}
	}
	// A run that ended early may not have come to its best.
	if traffic == 0 {
		return 0, cmp.Or(r.exit, errors.New("the reference has no valid figure for a copy of 1G"))
	}
	return traffic, r.exit
}

var (
	torchVersion = regexp.MustCompile(`(?m) torch (\S+)$`)
	torchRow     = regexp.MustCompile(`(?m)^(\S.*?) +\S+ us +(\S+) \S+/s$`)
)

func (b *bench) runTorch() (rates, error) {
	return b.runReference(&b.python, func(text string) map[string]float64 {
		if version := torchVersion.FindStringSubmatch(text); version != nil {
			b.notes = append(b.notes, "PyTorch is version "+version[1])
		}
		return parseTorch(text)
	}, filepath.Join(b.dir, "reference", "torch_baseline.py"))
}

// parseTorch reads rows like "relu int8 16M 10.8 us 3103.0 GB/s".
func parseTorch(text string) map[string]float64 {
	found := map[string]float64{}
	for _, row := range torchRow.FindAllStringSubmatch(text, -1) {
		found[row[1]] = decimal(row[2])
	}
	return found
}
