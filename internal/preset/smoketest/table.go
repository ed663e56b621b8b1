package smoketest

import (
	"fmt"
	"strings"

	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/transfer"
)

// line returns a line of smoketest's table. Its widths are fixed, so it can be printed as
// soon as it is measured, and its bars are ASCII whatever the style, as its callers expect.
func (s *smoke) line(name, gpu, engineTest, kernelTest string, cell func(column shared.CopyMethod) string) string {
	width := len("GPU")
	if !runParallel.Get(s.Settings) {
		width = max(width, len(s.gpuLabel(s.Machine.NumRanks()*s.perRank-1)))
	}
	cells := []string{fmt.Sprintf(" %-25s ", name), fmt.Sprintf(" %*s ", width, gpu)}
	tests := []string{engineTest, kernelTest}
	for i, column := range s.columns {
		if i < len(tests) {
			cells = append(cells, centred(tests[i], len(" Test ")))
		}
		cells = append(cells, centred(cell(column), max(len(s.sizes), len("DMA"))+2))
	}
	return "|" + strings.Join(cells, "|") + "|\n"
}

// gpuLabel heads the row of one GPU.
func (s *smoke) gpuLabel(gpu int) string {
	if s.Machine.NumRanks() == 1 {
		return fmt.Sprint(gpu)
	}
	return s.Machine.Notation().Mem(transfer.Mem{Rank: gpu / s.perRank, Kind: transfer.Device, Index: gpu % s.perRank})
}

func (s *smoke) rule() string {
	return strings.ReplaceAll(s.line("", "", "", "", func(shared.CopyMethod) string { return "" }), " ", "-")
}

func (s *smoke) printHeadings() {
	s.Print(s.line("", "", "", "", func(column shared.CopyMethod) string {
		if column.Exe == transfer.Kernel {
			return column.ExecutorName()
		}
		return ""
	}))
	s.Print(s.line("Name", "GPU", "Test", "Test", func(column shared.CopyMethod) string {
		if column.Exe == transfer.Kernel {
			return fmt.Sprintf("%03d", column.SubExecutors)
		}
		return column.ExecutorName()
	}))
	s.Print(s.rule())
}

func centred(text string, width int) string {
	return fmt.Sprintf("%-*s", width, strings.Repeat(" ", max(width-len(text), 0)/2)+text)
}
