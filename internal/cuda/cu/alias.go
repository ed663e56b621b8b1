//go:build gpu

package cu

import (
	"os"
	"slices"
	"strconv"
)

// withAliases lets tests of the whole command ask for [Alias].
func withAliases(d Driver) Driver {
	if gpus, _ := strconv.Atoi(os.Getenv("TRANSFERBENCH_ALIAS_GPUS")); gpus > 0 {
		return Alias(d, gpus)
	}
	return d
}

// Alias presents the first GPU as several that are each other's peers, so that one
// card can drive the multi-GPU code on the real driver. They share its context,
// because the driver refuses peer access between two contexts of one GPU.
func Alias(d Driver, gpus int) Driver { return aliased{d, gpus} }

type aliased struct {
	Driver
	gpus int
}

func (a aliased) Devices() ([]Device, error) {
	devices, err := a.Driver.Devices()
	if len(devices) == 0 {
		return nil, err
	}
	return slices.Repeat(devices[:1], a.gpus), err
}

func (aliased) CanAccessPeer(device, peer int) (bool, error) { return device != peer, nil }

func (a aliased) Open(int) (Context, error) {
	shared, err := a.Driver.Open(0)
	if err != nil {
		return nil, err
	}
	exporter, _ := shared.(Exporter)
	native, _ := shared.(Native)
	return aliasedContext{shared, exporter, native}, nil
}

type aliasedContext struct {
	Context
	Exporter
	Native
}

func (aliasedContext) EnablePeer(Context) error { return nil }
