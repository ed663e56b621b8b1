package runner

import (
	"fmt"
	"strings"

	"github.com/go-transferbench/transferbench/internal/partition"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// Inform prints an [INFO] line on stderr.
func (r *Runner) Inform(message string) { r.report.Console.Print("[INFO] " + message + "\n") }

// announce names the test that is about to run, for TB_VERBOSE.
func (r *Runner) announce(j job) {
	if settings.Verbose.Get(r.Settings) {
		r.Inform(fmt.Sprintf("Test %d: %s", r.progress.done+1, j.configLine()))
	}
}

// trace says how each transfer was carried out, for TB_VERBOSE and DEBUG.
func (r *Runner) trace(result transfer.Result) {
	notation := r.Machine.Notation()
	for i, t := range result.Transfers {
		if settings.Verbose.Get(r.Settings) {
			r.Inform(fmt.Sprintf("Transfer %d: %s", i, placement(notation, t)))
		}
		if settings.Debug.Get(r.Settings) {
			r.Inform(fmt.Sprintf("Transfer %d of test %d, %s: %s", i, r.progress.done+1, notation.Transfer(t.Transfer), describeSlices(t.Transfer, r.Options)))
		}
	}
}

func placement(notation transfer.Notation, t transfer.TransferResult) string {
	details := []string{t.Method}
	if len(t.CPUs) > 0 {
		details = append(details, fmt.Sprintf("on CPUs %v", t.CPUs))
	}
	for _, buffer := range t.Buffers {
		details = append(details, fmt.Sprintf("%s at %#x", notation.Mem(buffer.Mem), buffer.Address))
	}
	return strings.Join(details, "; ")
}

// describeSlices says what part of a transfer each sub-executor has.
func describeSlices(t transfer.Transfer, options transfer.Options) string {
	switch kind := t.Exe.Kind; {
	case kind == transfer.CopyEngine, kind == transfer.Kernel && options.UseCopyEngine:
		return fmt.Sprintf("the copy engine has all %d bytes", t.Bytes)
	case kind == transfer.Bulk, kind == transfer.Kernel && !options.Kernel.Slices:
		return fmt.Sprintf("its sub-executors work through all %d bytes together", t.Bytes)
	}
	var text strings.Builder
	text.WriteString("each sub-executor has a slice")
	for i, slice := range partition.Split(t.Bytes, options.BlockBytes, t.SubExecutors) {
		fmt.Fprintf(&text, "\n    %d: %d bytes from offset %d", i, slice.Bytes, slice.Offset)
	}
	return text.String()
}
