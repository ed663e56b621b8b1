package workloads

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/internal/workload"
)

const forward, backward = "forward", "backward"

var (
	poolTensor = settings.Setting[[]int]{
		Name: "POOL_TENSOR", Type: extents("four numbers as in 32x64x224x224", 4), Default: "32x64x224x224",
		Help:   "The tensor's batch, channels, height and width",
		Detail: "On a CPU the default is 2x16x112x112.",
	}
	poolWindow = settings.Setting[[]int]{
		Name: "POOL_WINDOW", Type: extents("one number, or two as in 3x2", 1, 2), Unset: "2x2 and 3x3",
		Help: "The window's height and width",
	}
	poolStride = settings.Setting[[]int]{
		Name: "POOL_STRIDE", Type: poolWindow.Type, Unset: "by window",
		Help:   "The strides down and across",
		Detail: "Unset, they are the sides of a window that is given. Of the default windows, 2x2 has stride 2 and 3x3 has stride 1.",
	}
	poolTypes = settings.Setting[[]string]{
		Name: "POOL_TYPES", Type: settings.List(settings.Word(string(workload.Float32), string(workload.BFloat16))), Default: "float32,bfloat16",
		Help: "Types of element to try",
	}
	poolDirections = settings.Setting[[]string]{
		Name: "POOL_DIRECTIONS", Type: settings.List(settings.Word(forward, backward)), Default: "forward,backward",
		Help: "Directions to try",
	}
)

// AvgPool is the preset avgpool.
func AvgPool() command.Command {
	return workloadPreset(command.Command{
		Name: "avgpool", Summary: "Time 2-D average pooling on each GPU, forward and backward",
		Example: "avgpool --pool-tensor 8x64x112x112 --pool-window 3 --pool-stride 2", Title: "Average pooling",
		Settings: append([]settings.Any{poolTensor, poolWindow, poolStride, poolTypes, poolDirections}, batchSettings("10")...),
	}, runAvgPool)
}

func runAvgPool(w *workloadRun) error {
	w.ignoreSize()
	tensor := shapeOf(w, poolTensor, []int{2, 16, 112, 112})
	var (
		works []workload.Work
		keys  [][]string
	)
	for _, element := range poolTypes.Get(w.Settings) {
		for _, p := range poolings(w.Settings) {
			for _, direction := range poolDirections.Get(w.Settings) {
				p.Batch, p.Channels, p.Height, p.Width = tensor[0], tensor[1], tensor[2], tensor[3]
				p.Element, p.Backward = workload.Element(element), direction == backward
				works = append(works, p)
				keys = append(keys, []string{element, fmt.Sprintf("%dx%d", p.WindowH, p.WindowW), fmt.Sprintf("%dx%d", p.StrideH, p.StrideW), direction})
			}
		}
	}
	err := w.begin(works, fmt.Sprintf("Average pooling of a %d x %d x %d x %d tensor: GB/s of bytes read plus written, by %s",
		tensor[0], tensor[1], tensor[2], tensor[3], w.timeInBatches()))
	if err == nil {
		w.tabulate(works, []string{"Type", "Window", "Stride", "Direction"}, keys)
	}
	return err
}

// poolings returns the windows with their strides.
func poolings(values *settings.Values) (list []workload.AvgPool) {
	pairs := [][2][]int{{{2}, {2}}, {{3}, {1}}}
	if window, given := poolWindow.Lookup(values); given {
		pairs = [][2][]int{{window, window}}
	}
	for _, pair := range pairs {
		window, stride := pair[0], pair[1]
		if poolStride.Given(values) {
			stride = poolStride.Get(values)
		}
		list = append(list, workload.AvgPool{WindowH: window[0], WindowW: window[len(window)-1], StrideH: stride[0], StrideW: stride[len(stride)-1]})
	}
	return list
}
