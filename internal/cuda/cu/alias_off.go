//go:build cgo && !gpu

package cu

// withAliases does nothing outside the builds that test on a real GPU.
func withAliases(d Driver) Driver { return d }
