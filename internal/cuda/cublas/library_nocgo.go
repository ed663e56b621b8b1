//go:build !cgo

package cublas

import (
	"errors"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

func open(cu.Native, string) (Library, error) {
	return nil, errors.New("cuBLASLt cannot be loaded by a program that was built without cgo")
}
