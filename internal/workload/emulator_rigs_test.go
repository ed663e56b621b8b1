//go:build rigs

package workload

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/transfer"
)

// An emulator is a context whose kernels are their own source, compiled by g++ with its sanitizers and run
// in another process. It finds wrong results, stray or misaligned accesses and missing barriers, but knows
// nothing of speed or of the PTX. All work is done by the time that it is queued.
type emulator struct {
	cu.Context // nil, for what no workload calls

	process   *exec.Cmd
	requests  io.WriteCloser
	answers   io.Reader
	complaint bytes.Buffer
	modules   []cu.Module
	// lastBlocks, if not 0, leaves out all but so many blocks at the end of a grid.
	lastBlocks int
}

// A request is as in testdata/emulator/main.cc.
type request struct {
	verb, address, bytes                     uint64
	firstBlock, blocks, threads, sharedBytes uint64
	entry                                    [64]byte
}

const (
	verbAllocate = iota
	verbRelease
	verbUpload
	verbDownload
	verbLaunch
)

// emulate compiles some files of the kernels' folder, in which those of testdata/emulator replace their namesakes.
func emulate(t *testing.T, sources ...string) *emulator {
	folder := t.TempDir()
	run := func(name string, args ...string) {
		if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%.3000s", name, err, output)
		}
	}
	run("cp", "-r", "../cuda/ptx/kernels/.", "testdata/emulator/.", folder)
	program := filepath.Join(folder, "emulator")
	args := []string{
		"-std=c++20", "-O1", "-g1", "-Wno-attributes", "-fno-strict-aliasing", "-rdynamic", "-o", program,
		// AddressSanitizer does not know the fibers' stacks. The other one checks the indices of local arrays.
		"-fsanitize=address,undefined", "--param=asan-stack=0", "-fno-sanitize-recover=all", "-fcf-protection=none", "-U_FORTIFY_SOURCE",
		"-include", filepath.Join(folder, "host.h"), filepath.Join(folder, "main.cc"), "-x", "c++",
	}
	for _, source := range sources {
		args = append(args, filepath.Join(folder, source))
	}
	run("g++", args...)

	e := &emulator{process: exec.Command(program)}
	e.process.Env, e.process.Stderr = append(os.Environ(), "ASAN_OPTIONS=detect_leaks=0"), &e.complaint
	var inErr, outErr error
	e.requests, inErr = e.process.StdinPipe()
	e.answers, outErr = e.process.StdoutPipe()
	if err := cmp.Or(inErr, outErr, e.process.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	return e
}

// gpu presents the emulator as a GPU of some compute capability.
func (e *emulator) gpu(major, minor, sharedBytes int) *GPU {
	return &GPU{
		Context: e, Driver: 13000, Simulated: true,
		GPU: transfer.GPU{Name: "emulated", Major: major, Minor: minor, SMs: 4, CacheBytes: 1 << 20, SharedBytes: sharedBytes},
	}
}

func (e *emulator) Close() error { return cmp.Or(e.requests.Close(), e.process.Wait()) }

func (e *emulator) ask(r request, send, receive []byte) (address cu.Ptr, err error) {
	_, err = e.requests.Write(append(abi.Bytes(&r), send...))
	for _, into := range [][]byte{receive, abi.Bytes(&address)} {
		if err == nil {
			_, err = io.ReadFull(e.answers, into)
		}
	}
	if err != nil {
		err = fmt.Errorf("the emulator ended: %w\n%.3000s", cmp.Or(e.Close(), err), &e.complaint)
	}
	return address, err
}

func (e *emulator) Alloc(_ cu.Memory, bytes int64) (cu.Ptr, error) {
	return e.ask(request{verb: verbAllocate, bytes: uint64(bytes)}, nil, nil)
}

func (e *emulator) Free(_ cu.Memory, p cu.Ptr) error {
	_, err := e.ask(request{verb: verbRelease, address: p}, nil, nil)
	return err
}

func (e *emulator) Upload(_ cu.Stream, dst cu.Ptr, data []byte) error {
	_, err := e.ask(request{verb: verbUpload, address: dst, bytes: uint64(len(data))}, data, nil)
	return err
}

func (e *emulator) Download(_ cu.Stream, data []byte, src cu.Ptr) error {
	_, err := e.ask(request{verb: verbDownload, address: src, bytes: uint64(len(data))}, nil, data)
	return err
}

func (e *emulator) Load(m cu.Module) (cu.Function, error) {
	e.modules = append(e.modules, m)
	return cu.Function(len(e.modules)), nil
}

var threadBound = regexp.MustCompile(`\.maxntid (\d+)`)

func (e *emulator) Launch(_ cu.Stream, f cu.Function, grid cu.Grid, params []byte) error {
	m := e.modules[f-1]
	maxThreads, err := strconv.Atoi(threadBound.FindStringSubmatch(m.PTX)[1])
	if err != nil || grid.Blocks < 1 || grid.Blocks >= 1<<31 || grid.Threads < 1 || grid.Threads > maxThreads ||
		grid.SharedBytes > cmp.Or(m.SharedBytes, 48<<10) {
		return fmt.Errorf("%s cannot run as %+v", m.Entry, grid)
	}
	r := request{
		verb: verbLaunch, bytes: uint64(len(params)),
		blocks: uint64(grid.Blocks), threads: uint64(grid.Threads), sharedBytes: uint64(grid.SharedBytes),
	}
	if e.lastBlocks > 0 {
		r.firstBlock = uint64(max(grid.Blocks-e.lastBlocks, 0))
	}
	copy(r.entry[:len(r.entry)-1], m.Entry)
	_, err = e.ask(r, params, nil)
	return err
}
