package ptx

import "github.com/go-transferbench/transferbench/internal/cuda/cu"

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
