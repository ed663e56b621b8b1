//go:build gpu

package cu_test

import (
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/machine/host"
)

func init() {
	contractMachines[realMachine] = func(t *testing.T) *rig {
		var err error
		r := &rig{T: t}
		r.Driver, err = cu.Load()
		r.OK(err)
		r.Host, err = host.Open()
		r.OK(err)
		return r
	}
}
