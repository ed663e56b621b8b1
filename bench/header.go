package main

import (
	"fmt"
	"io"
	"regexp"
	"runtime"
	"time"
)

var (
	driverVersion      = regexp.MustCompile(`^(\d+\.[\d.]+)`)
	upstreamVersion    = regexp.MustCompile(`TransferBench (v\S+)`)
	nvbandwidthVersion = regexp.MustCompile(`nvbandwidth Version: (\S+)`)
	iperf3Version      = regexp.MustCompile(`^iperf (\S+)`)
)

// printHeader asks our binary about the machine, and the other programs for their versions.
func (b *bench) printHeader(out io.Writer) error {
	topology, err := b.runOurs(nil)
	if err != nil {
		return err
	}
	m := topology.Machine
	b.machine = m
	if m == nil {
		return fmt.Errorf("%s did not describe the machine", b.ours.path)
	}
	gpu := "none: " + m.NoGPU
	if len(m.GPUs) > 0 {
		gpu = fmt.Sprintf("%s, %d SMs; driver %s, CUDA %s", m.GPUs[0].Model, m.GPUs[0].SMs,
			b.version(&program{path: "nvidia-smi"}, driverVersion, "--query-gpu=driver_version", "--format=csv,noheader"), m.CUDADriver)
	}
	fmt.Fprintf(out, `# Speed targets

- Date: %s
- GPU: %s
- Host: %s; CPUs: %d; NUMA nodes: %d; %s, kernel %s
- transferbench: %s
- Upstream TransferBench: %s
- nvbandwidth: %s
- iperf3: %s
- Rounds: %d

Our runs and the reference's alternate, and both sides get as many. Each figure is that side's best round, since noise
only ever slows; the range over the rounds is in brackets. A target bounds the ratio where there is one. Our GPU figures
are timed by events, and count only if the data was validated. Settings are the defaults unless a group says otherwise.
`, time.Now().UTC().Format(time.DateOnly), gpu, m.CPU, runtime.NumCPU(), len(m.Nodes), m.OS, m.Kernel, topology.Version,
		b.version(&b.upstream, upstreamVersion), b.version(&b.nvbandwidth, nvbandwidthVersion, "--help"),
		b.version(&b.iperf3, iperf3Version, "--version"), b.rounds)
	return nil
}

func (b *bench) version(p *program, pattern *regexp.Regexp, args ...string) string {
	out, _ := b.run(p, args...) // A program that fails here may still have named its version.
	if found := pattern.FindStringSubmatch(out.stdout); found != nil {
		return found[1]
	}
	if p.unusable != nil {
		return "none"
	}
	return "unknown"
}
