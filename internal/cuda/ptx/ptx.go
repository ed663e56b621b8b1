// Package ptx holds the GPU kernels: their CUDA C++ in kernels/, and the PTX
// generated from it, which the driver compiles for whatever GPU is there.
package ptx

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

//go:generate ./generate.sh

//go:embed sm_70.ptx
var sm70 string

//go:embed sm_75.ptx
var sm75 string

//go:embed sm_80.ptx
var sm80 string

//go:embed sm_90.ptx
var sm90 string

// modules has a module for each architecture level.
var modules = []string{sm70, sm75, sm80, sm90}

// What the kernels need.
const (
	// MinMajor is the oldest compute capability that any runs on.
	MinMajor = 7
	// StaticSharedBytes is at least the shared memory that any declares for itself.
	StaticSharedBytes = 3 << 10
	// TensorMajor and TensorDriver are the oldest compute capability and driver for abi.AmpereTilings.
	TensorMajor  = 8
	TensorDriver = 11010
	// BulkMajor and BulkDriver are the oldest compute capability and driver for abi.BulkKernel.
	BulkMajor  = 9
	BulkDriver = 12000
)

const entryMark = ".visible .entry "

// Access is how a load or store treats the caches.
type Access int

// The kinds of access.
const (
	// Streaming data is the first to be evicted.
	Streaming Access = iota
	Plain
	// Uncached accesses always go to the memory itself, if it is not this GPU's.
	Uncached
)

var qualifiers = [...]string{Streaming: ".global.cs.", Plain: ".global.", Uncached: ".relaxed.sys.global."}

// Variant selects a kernel and the ways in which its PTX is adjusted.
type Variant struct {
	Entry string
	// MaxThreads, when set, lowers the bound on a block's threads, which gives each more registers.
	MaxThreads int
	// Loads and Stores apply to the accesses that move a transfer's data.
	Loads, Stores Access
	// SharedBytes is the most dynamic shared memory that launches will ask for.
	SharedBytes int
}

// Load has the driver compile one kernel.
func Load(context cu.Context, v Variant) (cu.Function, error) {
	module, err := Module(v)
	if err != nil {
		return 0, err
	}
	function, err := context.Load(module)
	if err != nil {
		return 0, fmt.Errorf("kernel %s did not load: %w", v.Entry, err)
	}
	return function, nil
}

// source is the PTX of one kernel: that of its module before the first entry, and its own from its name on.
type source struct{ header, body string }

// sources has each kernel by name, from the first module that holds it.
var sources = sync.OnceValue(func() map[string]source {
	all := map[string]source{}
	for _, module := range slices.Backward(modules) {
		parts := strings.Split(module, entryMark)
		for _, body := range parts[1:] {
			name, _, _ := strings.Cut(body, "(")
			all[name] = source{parts[0], body}
		}
	}
	return all
})

// Module returns the PTX of one kernel alone, so that the driver compiles nothing else.
func Module(v Variant) (cu.Module, error) {
	s, ok := sources()[v.Entry]
	if !ok {
		return cu.Module{}, fmt.Errorf("there is no kernel named %s", v.Entry)
	}
	if v.MaxThreads > 0 {
		s.body = strings.Replace(s.body, ".maxntid 1024, 1, 1", fmt.Sprintf(".maxntid %d, 1, 1", v.MaxThreads), 1)
	}
	s.body = strings.ReplaceAll(s.body, "ld"+qualifiers[Streaming], "ld"+qualifiers[v.Loads])
	s.body = strings.ReplaceAll(s.body, "st"+qualifiers[Streaming], "st"+qualifiers[v.Stores])
	return cu.Module{PTX: s.header + entryMark + s.body, Entry: v.Entry, SharedBytes: v.SharedBytes}, nil
}

// Cache keeps the kernels of one context from one test to the next, since a context
// never unloads one. The zero value is ready for use.
type Cache struct {
	loaded map[Variant]cu.Function
}

// Load has the driver compile a kernel, the first time it is asked for.
func (c *Cache) Load(context cu.Context, v Variant) (cu.Function, error) {
	if function, ok := c.loaded[v]; ok {
		return function, nil
	}
	function, err := Load(context, v)
	if err != nil {
		return 0, err
	}
	if c.loaded == nil {
		c.loaded = map[Variant]cu.Function{}
	}
	c.loaded[v] = function
	return function, nil
}
