//go:build !cgo

package cu

// Load fails, since the driver can be reached only through cgo.
func Load() (Driver, error) {
	return nil, absent("this program was built without cgo, so it cannot load the NVIDIA driver")
}
