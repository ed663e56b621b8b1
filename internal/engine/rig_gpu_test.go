//go:build gpu

package engine

import (
	"sync"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/machine/host"
)

func init() { rigs = append(rigs, realRig) }

var realRig = rig{"real", func(t *testing.T) (host.Machine, cu.Driver) {
	machine, err := host.Open()
	if err != nil {
		t.Fatal(err)
	}
	driver, err := heldDriver()
	if err != nil {
		t.Fatal(err)
	}
	return machine, cu.Alias(driver, 3)
}}

// heldDriver keeps the context alive between tests, since making one takes most of a second.
var heldDriver = sync.OnceValues(func() (cu.Driver, error) {
	driver, err := cu.Load()
	if err == nil {
		_, err = driver.Open(0)
	}
	return driver, err
})

func TestGPUIterationAllocatesNothing(t *testing.T) {
	for _, load := range []string{"", "relu", "gemm"} {
		assertNoAllocation(t, realRig.open(t, meddler{}), "5 2 (G0 G0 G1) (C0 G0 N) (C0 D1 G1) (H0 D0 G0) (C0 C0 C0)", load)
	}
}
