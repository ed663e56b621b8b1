package workloads

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/internal/workload"
)

var (
	bgemmM    = extent("BGEMM_M", "8192", "Rows of A and of the product", "512")
	bgemmK    = extent("BGEMM_K", "8192", "Columns of B and of the product", "512")
	bgemmBits = extent("BGEMM_BITS", "8192", "Bits in each dot product", "4096")

	gemmM   = extent("GEMM_M", "16384", "Rows of the product", "")
	gemmN   = extent("GEMM_N", "16384", "Columns of the product", "")
	gemmK   = extent("GEMM_K", "16384", "Terms in each dot product", "")
	gemmOwn = settings.NewSwitch("GEMM_OWN_KERNEL", "0", "Use our kernel even where cuBLASLt can be loaded")
)

// BGEMM is the preset bgemm.
func BGEMM() command.Command {
	return workloadPreset(command.Command{
		Name: "bgemm", Summary: "Time a product of one-bit matrices on each GPU", Example: "bgemm --bgemm-bits 1000", Title: "Binary product",
		Settings: append([]settings.Any{bgemmM, bgemmK, bgemmBits}, batchSettings("20")...),
	}, func(w *workloadRun) error {
		b := workload.BGemm{M: shapeOf(w, bgemmM, 512), K: shapeOf(w, bgemmK, 512), Bits: shapeOf(w, bgemmBits, 4096)}
		return runGEMM(w, b, fmt.Sprintf("Binary product with M = %d, K = %d and %d bits: 10^12 binary operations a second, by %s",
			b.M, b.K, b.Bits, w.timeInBatches()))
	})
}

// GEMM is the preset gemm.
func GEMM() command.Command {
	return workloadPreset(command.Command{
		Name: "gemm", Summary: "Time a bfloat16 matrix product on each GPU, against its rated peak", Example: "gemm --gemm-own-kernel", Title: "Matrix product",
		Settings: append([]settings.Any{gemmM, gemmN, gemmK, gemmOwn}, timeLimitSettings("500", "500")...),
	}, func(w *workloadRun) error {
		if w.onCPU() {
			return fmt.Errorf("gemm runs only on a GPU, and %w", w.noGPU)
		}
		applyTimeLimits(w.Runner)
		v := w.Settings
		g := workload.Gemm{M: gemmM.Get(v), N: gemmN.Get(v), K: gemmK.Get(v), Own: gemmOwn.Get(v)}
		return runGEMM(w, g, fmt.Sprintf("bfloat16 product with M = %d, N = %d and K = %d: the mean pass, against the rated dense peak", g.M, g.N, g.K))
	})
}

func runGEMM(w *workloadRun, work workload.Work, heading string) error {
	w.ignoreSize()
	works := []workload.Work{work}
	err := w.begin(works, heading)
	if err == nil {
		w.tabulate(works, nil, [][]string{nil})
	}
	return err
}
