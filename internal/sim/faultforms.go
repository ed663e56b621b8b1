package sim

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

// An injection is one fault spec as it is applied.
type injection struct {
	cluster *cluster
	faults  *faults
	parts   []part
	value   string
}

// A class is the parts that a fault takes, by their letters.
type class struct{ letters, noun string }

var (
	aGPU      = class{"G", "a GPU"}
	aNode     = class{"C", "a NUMA node"}
	aPlace    = class{"GC", "a GPU or a node"}
	aRank     = class{"R", "a rank"}
	aNIC      = class{"I", "an RDMA NIC"}
	anAdapter = class{"IE", "an adapter"}
)

// A faultForm is one of the ways to write a fault.
type faultForm struct {
	// example also gives the name, the number of parts and whether there is a value.
	example string
	takes   class
	apply   func(*injection) error
}

var faultForms = slices.Concat([]faultForm{
	{"slow-host:G3=0.25", aGPU, slowBy(func(in *injection, fraction float64) { in.gpu(0).hostLink.scale = fraction })},
	{"slow-peer:G5=0.5", aGPU, (*injection).slowPeer},
	{"slow-mem:G2=0.6", aGPU, slowBy(func(in *injection, fraction float64) { in.gpu(0).bank.bus.scale = fraction })},
	{"slow-compute:G2=0.6", aGPU, slowBy(func(in *injection, fraction float64) { in.gpu(0).computeFraction = fraction })},
	{"slow-nic:R2I0=0.5", anAdapter, slowBy(func(in *injection, fraction float64) { in.parts[0].adapter.port.scale = fraction })},
	{"slow-pair:G1-G2=0.5", aGPU, (*injection).slowGPUPair},
	{"slow-pair:R1-R2=0.5", aRank, (*injection).slowNetworkPair},
	{"slow-pair:R1I0-R2I0=0.5", anAdapter, (*injection).slowNetworkPair},
}, dataFaultForms("corrupt", corrupt), dataFaultForms("drop", drop), dataFaultForms("hang", hang), flakyForms(), []faultForm{
	{"miscompute:G2", aGPU, mark(func(p part) { p.place.gpu.miscomputes = true })},
	{"no-peer:G1-G2", aGPU, (*injection).noPeer},
	{"peer-error:G1-G2=217", aGPU, (*injection).setPeerError},
	{example: "pin-error=801", apply: (*injection).setPinError},
	{"fail:G1=100", aGPU, func(in *injection) error { return in.setCountdown(false) }},
	{"missing:G7", aGPU, mark(func(p part) { p.place.gpu.missing = true })},
	{"missing:R2I0", aNIC, mark(func(p part) { p.adapter.missing = true })},
	{"down:R2I0", aNIC, mark(func(p part) { p.adapter.down = true })},
	{"busy:G0", aGPU, mark(func(p part) { p.place.gpu.busy, p.place.bank.used = true, p.place.bank.size/2 })},
	{"oom:G0", aGPU, mark(func(p part) { p.place.gpu.full = true })},
	{"barred-cpus:C0", aNode, bar(func(n *node) { n.cpusBarred = true })},
	{"barred-mem:C0", aNode, bar(func(n *node) { n.memoryBarred = true })},
	{"lost:G1=100", aGPU, func(in *injection) error { return in.setCountdown(true) }},
	{"lost:R2", aRank, func(in *injection) error { return in.loseRank("0") }},
	{"lost:R2=100", aRank, func(in *injection) error { return in.loseRank(in.value) }},
	{example: "noise=0.03", apply: (*injection).setNoise},
	{example: "seed=7", apply: (*injection).setSeed},
	{example: "host=node17", apply: (*injection).setHost},
	{example: "ranks-per-host=2", apply: (*injection).setRanksPerHost},
})

// dataFaultForms returns the forms of a fault that strikes data.
func dataFaultForms(name string, f faultFlags) []faultForm {
	onNetwork := func(in *injection) error {
		pair, err := in.networkPair()
		if err == nil {
			in.cluster.network.flags[pair] |= f
		}
		return err
	}
	return []faultForm{
		{name + ":G1-G2", aPlace, func(in *injection) error {
			in.faults.between[[2]*place{in.parts[0].place, in.parts[1].place}] |= f
			return in.checkJoined()
		}},
		{name + ":R1-R2", aRank, onNetwork},
		{name + ":R1I0-R2I0", anAdapter, onNetwork},
		{name + ":R2I0", anAdapter, mark(func(p part) { p.adapter.faultFlags |= f })},
	}
}

// flakyForms returns the forms of flaky, which are those of corrupt with a period.
func flakyForms() []faultForm {
	forms := dataFaultForms("flaky", flaky)
	for i, form := range forms {
		forms[i].example += "=7"
		forms[i].apply = func(in *injection) error {
			every, err := strconv.Atoi(in.value)
			switch {
			case err != nil || every < 1:
				return fmt.Errorf("the period must be a whole number of iterations from 1 up, not %q", in.value)
			case in.faults.flakyEvery != 0 && in.faults.flakyEvery != every:
				return fmt.Errorf("all flaky faults have one period, which is already %d", in.faults.flakyEvery)
			}
			in.faults.flakyEvery = every
			return form.apply(in)
		}
	}
	return forms
}

func (in *injection) gpu(i int) *gpu { return in.parts[i].place.gpu }

// checkJoined fails unless data can go between two places without the network.
func (in *injection) checkJoined() error {
	a, b := in.parts[0], in.parts[1]
	if a.m != b.m && (a.place.gpu == nil || b.place.gpu == nil || !a.m.sharesWith(b.m)) {
		return fmt.Errorf("only the network joins %s and %s, so name their ranks or adapters, as in R%d-R%d", a.name, b.name, a.m.rank, b.m.rank)
	}
	return nil
}

// networkPair returns the key of the two ranks or adapters.
func (in *injection) networkPair() ([2]any, error) {
	a, b := in.parts[0], in.parts[1]
	switch {
	case a.letter != b.letter:
		return [2]any{}, fmt.Errorf("%s and %s are not of one kind", a.name, b.name)
	case a.adapter != nil:
		return [2]any{a.adapter, b.adapter}, nil
	}
	return [2]any{a.m, b.m}, nil
}

func (in *injection) number(what string, least float64) (float64, error) {
	// This is written so that NaN fails too.
	if v, err := strconv.ParseFloat(in.value, 64); err == nil && v >= least && v <= 1 {
		return v, nil
	}
	return 0, fmt.Errorf("the %s must be a number from %g to 1, not %q", what, least, in.value)
}

func slowBy(slow func(in *injection, fraction float64)) func(*injection) error {
	return func(in *injection) error {
		fraction, err := in.number("share", 0.0001)
		if err == nil {
			slow(in, fraction)
		}
		return err
	}
}

func mark(change func(part)) func(*injection) error {
	return func(in *injection) error {
		change(in.parts[0])
		return nil
	}
}

func bar(change func(*node)) func(*injection) error {
	return func(in *injection) error {
		change(in.parts[0].place.node)
		if nodes := in.parts[0].m.nodes; !slices.ContainsFunc(nodes, (*node).hasUsableCPUs) || !slices.ContainsFunc(nodes, (*node).hasHostMemory) {
			return errors.New("a process needs both CPUs and host memory")
		}
		return nil
	}
}

func (in *injection) slowPeer() error {
	if m := in.parts[0].m; len(m.gpus) == 1 && m.Pod() == "" {
		return fmt.Errorf("%s has no other GPU", m.Name())
	}
	return slowBy(func(in *injection, fraction float64) { in.gpu(0).slowPeers = newThrottle(fraction) })(in)
}

var errOneGPU = errors.New("expected two different GPUs")

func (in *injection) slowGPUPair() error {
	a, b, m, other := in.gpu(0), in.gpu(1), in.parts[0].m, in.parts[1].m
	if err := in.checkJoined(); err != nil {
		return err
	}
	if m.hostIndex() == other.hostIndex() && a.index == b.index {
		return errOneGPU
	}
	return slowBy(func(in *injection, fraction float64) {
		if m.hostIndex() != other.hostIndex() {
			in.cluster.slowGPUs[[2]*gpu{a, b}], in.cluster.slowGPUs[[2]*gpu{b, a}] = fraction, fraction
			return
		}
		m.pair(a, m.gpus[b.index]).slow = newThrottle(fraction)
		other.pair(other.gpus[a.index], b).slow = newThrottle(fraction)
	})(in)
}

func (in *injection) slowNetworkPair() error {
	pair, err := in.networkPair()
	if err != nil {
		return err
	}
	if pair[0] == pair[1] {
		return errors.New("expected two different ranks or adapters")
	}
	return slowBy(func(in *injection, fraction float64) {
		slow := newThrottle(fraction)
		in.cluster.network.slow[pair], in.cluster.network.slow[[2]any{pair[1], pair[0]}] = slow, slow
	})(in)
}

// checkPeers fails unless the two parts are GPUs that have peer access.
func (in *injection) checkPeers() error {
	a, b, m := in.gpu(0), in.gpu(1), in.parts[0].m
	switch {
	case a == b:
		return errOneGPU
	case m != in.parts[1].m:
		return errors.New("expected two GPUs of one rank")
	case !m.newPair(a, b).peers:
		return fmt.Errorf("on %s, %s and %s have no peer access to lose", m.Name(), a.name, b.name)
	}
	return nil
}

func (in *injection) noPeer() error {
	err := in.checkPeers()
	if err == nil {
		in.parts[0].m.pair(in.gpu(0), in.gpu(1)).peers = false
	}
	return err
}

// parseCount reads a fault's value that counts calls or steps.
func parseCount(what, value string) (int, error) {
	n, err := strconv.Atoi(value)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("the count of %s must be a whole number from 0 up, not %q", what, value)
	}
	return n, nil
}

func (in *injection) loseRank(afterSteps string) (err error) {
	m := in.parts[0].m
	if m.rank == 0 {
		return errors.New("rank 0 leads the run, so nobody would be left to report its loss")
	}
	m.stepsLeft, err = parseCount("steps", afterSteps)
	return err
}

func (in *injection) setNoise() (err error) {
	in.faults.noise, err = in.number("spread", 0)
	return err
}

func (in *injection) setSeed() (err error) {
	if in.faults.seed, err = strconv.ParseUint(in.value, 10, 64); err != nil {
		return fmt.Errorf("the seed must be a whole number from 0 up, not %q", in.value)
	}
	return nil
}

func (in *injection) setHost() error {
	if in.value == "" || strings.ContainsFunc(in.value, unicode.IsControl) {
		return errors.New("the host name must be printable, and not empty")
	}
	in.cluster.host = in.value
	return nil
}

func (in *injection) setRanksPerHost() error {
	ranks, err := strconv.Atoi(in.value)
	if err != nil || ranks < 1 || ranks > len(in.cluster.machines) {
		return fmt.Errorf("the count must be a whole number from 1 to the %d of --ranks, not %q", len(in.cluster.machines), in.value)
	}
	in.cluster.ranksPerHost = ranks
	return nil
}

func (in *injection) setCountdown(lasting bool) error {
	calls, err := parseCount("calls", in.value)
	in.faults.countdowns[in.gpu(0)] = &countdown{left: calls, lasting: lasting}
	return err
}

func (in *injection) code() (cu.Code, error) {
	code, err := strconv.Atoi(in.value)
	if err != nil || code < 1 || code > int(cu.ErrUnknown) {
		return 0, fmt.Errorf("a CUDA error is a whole number from 1 to %d, not %q", int(cu.ErrUnknown), in.value)
	}
	return cu.Code(code), nil
}

func (in *injection) setPinError() (err error) {
	in.faults.pinError, err = in.code()
	return err
}

func (in *injection) setPeerError() error {
	if err := in.checkPeers(); err != nil {
		return err
	}
	code, err := in.code()
	a, b := in.gpu(0), in.gpu(1)
	in.faults.peerErrors[[2]*gpu{a, b}], in.faults.peerErrors[[2]*gpu{b, a}] = code, code
	return err
}
