// The contract suite holds the simulator to what the real driver does. The same cases run
// on simulated machines and, with the build tag gpu, on the first real GPU.
package cu_test

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-transferbench/transferbench/internal/sim"
	"github.com/go-transferbench/transferbench/internal/sim/drivertest"
)

type (
	rig = drivertest.Rig
	gpu = drivertest.GPU
	// clauses are cases by name. Each gets the first GPU of a machine, freshly opened.
	clauses map[string]func(r *rig, g *gpu)
)

// contractMachines opens each machine by name. The second has kernels that reach pageable memory.
var contractMachines = map[string]func(*testing.T) *rig{
	"hgx-h100": simulatedRig("hgx-h100"),
	"gh200":    simulatedRig("gh200"),
}

const (
	realMachine = "real"
	// childVariable is set in a process that runs one case.
	childVariable = "TRANSFERBENCH_CONTRACT_CHILD"
)

func simulatedRig(profile string) func(*testing.T) *rig {
	return func(t *testing.T) *rig {
		machine, err := sim.New(profile, nil)
		if err != nil {
			t.Fatal(err)
		}
		r := &rig{T: t, Host: machine.Host()}
		r.Driver, err = machine.Driver()
		r.OK(err)
		r.Later(machine.Leaks)
		return r
	}
}

func TestContractDevices(t *testing.T) { deviceClauses.run(t) }
func TestContractMemory(t *testing.T)  { memoryClauses.run(t) }
func TestContractStreams(t *testing.T) { streamClauses.run(t) }
func TestContractCopies(t *testing.T)  { copyClauses.run(t) }
func TestContractLoading(t *testing.T) { loadingClauses.run(t) }
func TestContractKernels(t *testing.T) { kernelClauses.run(t) }
func TestContractFailure(t *testing.T) { failureClauses.run(t) }

// run gives each case on the real driver a process of its own, since one
// that breaks its context or crashes would take the others with it.
func (c clauses) run(t *testing.T) {
	for _, machine := range slices.Sorted(maps.Keys(contractMachines)) {
		for _, name := range slices.Sorted(maps.Keys(c)) {
			t.Run(machine+"/"+name, func(t *testing.T) {
				if machine == realMachine && os.Getenv(childVariable) == "" {
					runInChild(t)
					return
				}
				r := contractMachines[machine](t)
				c[name](r, r.GPU(0))
			})
		}
	}
}

func runInChild(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	child := exec.CommandContext(ctx, os.Args[0], "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	child.Env = append(os.Environ(), childVariable+"=1")
	output, err := child.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()+" ") {
		t.Errorf("the case did not pass in its own process (%v):\n%s", err, output)
	}
}
