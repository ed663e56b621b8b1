package cli

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-transferbench/transferbench/internal/cluster"
	"github.com/go-transferbench/transferbench/internal/cuda/drivercall"
	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// A driverWatch stops the run when a driver call of this process does not return.
type driverWatch struct {
	watchdog *drivercall.Watchdog
	stopper  *stopper
	// gpus numbers the GPUs, once the driver has listed them.
	gpus atomic.Pointer[[]transfer.GPU]
}

func watchDriver(values *settings.Values, s *stopper) *driverWatch {
	d := &driverWatch{stopper: s}
	d.watchdog = drivercall.Watch(settings.DriverTimeout.Get(values), d.stop)
	return d
}

// stop blames the first of some calls, if there are any.
func (d *driverWatch) stop(calls []drivercall.Blocked) {
	if len(calls) == 0 {
		return
	}
	name, gpu := d.name(calls[0].Call)
	call := &cluster.StuckCall{GPU: gpu, Message: fmt.Sprintf("%s did not return within %s", name, calls[0].Waited)}
	for _, other := range calls[1:] {
		if name, _ := d.name(other.Call); !slices.Contains(call.Others, name) {
			call.Others = append(call.Others, name)
		}
	}
	d.stopper.stop(&interruption{text: "stopped because " + call.Message, severity: cluster.DriverHang, exitCode: int(result.Stuck), call: call})
}

// name returns the words for a call, and the index of its GPU or -1.
func (d *driverWatch) name(call drivercall.Call) (string, int) {
	gpu := -1
	if gpus := d.gpus.Load(); gpus != nil {
		gpu = slices.IndexFunc(*gpus, func(each transfer.GPU) bool { return each.UUID == call.GPU })
	}
	switch {
	case call.GPU == "":
		return call.Name, -1
	case gpu < 0:
		return fmt.Sprintf("%s for %s", call.Name, call.GPU), -1
	}
	return fmt.Sprintf("%s for G%d", call.Name, gpu), gpu
}

// blockedCall names the oldest call that is still under way, for a run that something else has stopped. It may be empty.
func (d *driverWatch) blockedCall() string {
	calls := d.watchdog.Blocked()
	if len(calls) == 0 {
		return ""
	}
	name, _ := d.name(calls[0].Call)
	return fmt.Sprintf("%s had not returned after %s", name, calls[0].Waited)
}

// whileOpening names a call that still blocks just before a rank would be lost for not opening its
// machine within the limit. The caller stops the timer once the machine is open.
func (d *driverWatch) whileOpening(limit time.Duration) *time.Timer {
	return time.AfterFunc(limit-min(limit/10, time.Second), func() { d.stop(d.watchdog.Blocked()) })
}

// reportStuckCall gives the run a finding for the call that stopped it. The machine is nil if it never opened.
func reportStuckCall(w *render.Writer, stop *interruption, m *openedMachine) {
	call, notation := stop.call, transfer.Notation(w.Doc.Job)
	culprit := result.RankLocation(notation, stop.rank)
	if call.GPU >= 0 {
		culprit = culprit.GPU(call.GPU)
	}
	finding := result.Finding{Part: result.PartOf(culprit), Kind: result.KindStuck, Message: call.Message}
	finding.Area, finding.Advice = result.AreaDriver, "Look for Xid in dmesg, and see whether nvidia-smi answers"
	if m != nil && call.GPU >= 0 && call.GPU < len(m.Topology.Rank(stop.rank).GPUs) {
		gpu := m.Topology.Rank(stop.rank).GPUs[call.GPU]
		finding.GPUs = []result.Identity{{Name: culprit, UUID: gpu.UUID, PCI: gpu.PCI}}
	}
	if len(call.Others) > 0 {
		others := "these calls had not returned either: " + strings.Join(call.Others, ", ")
		finding.Evidence = []string{others}
		w.Warn(others)
	}
	// On a single machine, a call for no GPU has no part to blame.
	if culprit != (result.Location{}) {
		w.Find(finding)
	}
	w.Doc.Summary = call.Message
	if stop.rank != 0 {
		w.Doc.Summary += fmt.Sprint(" on rank R", stop.rank)
	}
}
