package schedule

import (
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/partition"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/transfer"
)

// constantWord is what a job with no source writes.
const constantWord = 0x4B4B4B4B

// copyStep is executor D: one copy to each destination, in turn.
func copyStep(context cu.Context, job *plannedJob, repeats int) *step {
	job.method = "copy engine"
	write := func(stream cu.Stream, dst uint64) error { return context.Copy(stream, dst, job.Src[0], job.Bytes) }
	if len(job.Src) == 0 {
		job.method = "driver's memset"
		write = func(stream cu.Stream, dst uint64) error { return context.Set(stream, dst, constantWord, job.Bytes/4) }
	}
	return &step{
		jobs:  []*plannedJob{job},
		calls: repeats * len(job.Dst),
		submit: func(stream cu.Stream) error {
			for range repeats {
				for _, dst := range job.Dst {
					if err := write(stream, dst); err != nil {
						return err
					}
				}
			}
			return nil
		},
	}
}

// batchStep is executor B: one batch, with an entry for each slice of each destination.
func batchStep(context cu.Context, job *plannedJob, options transfer.Options) *step {
	var (
		dsts, srcs []cu.Ptr
		sizes      []int64
	)
	for _, slice := range partition.Split(job.Bytes, options.BlockBytes, job.SubExecutors) {
		if slice.Bytes == 0 {
			break
		}
		for _, dst := range job.Dst {
			dsts, srcs = append(dsts, dst+uint64(slice.Offset)), append(srcs, job.Src[0]+uint64(slice.Offset))
			sizes = append(sizes, slice.Bytes)
		}
	}
	job.method = "a batch of " + plural.Count(len(sizes), "piece")
	return &step{
		jobs:  []*plannedJob{job},
		calls: options.SubIterations * len(sizes),
		submit: func(stream cu.Stream) error {
			for range options.SubIterations {
				if err := context.CopyBatch(stream, dsts, srcs, sizes); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// passStep is a workload: one pass after another.
func passStep(job *plannedJob, repeats int) *step {
	return &step{
		jobs:  []*plannedJob{job},
		calls: repeats * job.Calls,
		submit: func(stream cu.Stream) error {
			for range repeats {
				if err := job.Pass(stream); err != nil {
					return err
				}
			}
			return nil
		},
	}
}
