package machine

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
)

func TestWhichGPUsWereMeantToBeUsed(t *testing.T) {
	for _, c := range []struct {
		name, driver, files, variables string
		denied                         bool
		want                           int
	}{
		{name: "no driver", want: 2},
		{name: "nouveau", driver: "nouveau", want: 2},
		{name: "the module without libcuda", driver: "nvidia", want: 2},
		{name: "GPUs that do not start", driver: "nvidia", files: "dev/nvidia0", want: 2},
		{name: "passed to a virtual machine", driver: "vfio-pci"},

		{name: "an empty list", variables: "CUDA_VISIBLE_DEVICES="},
		{name: "a list of -1", variables: "CUDA_VISIBLE_DEVICES=-1"},
		{name: "an index that the machine lacks", variables: "CUDA_VISIBLE_DEVICES=99"},
		{name: "Slurm's word for none", variables: "CUDA_VISIBLE_DEVICES=NoDevFiles"},
		{name: "a list of GPUs", variables: "CUDA_VISIBLE_DEVICES=1,0", want: 2},
		{name: "a UUID", variables: "CUDA_VISIBLE_DEVICES=GPU-1234", want: 2},
		{name: "a count of 0", variables: "NUM_GPU_DEVICES=0"},
		{name: "a count of 1", variables: "NUM_GPU_DEVICES=1", want: 2},
		{name: "none expected", variables: "EXPECT_GPUS=0"},

		{name: "a container without GPUs", driver: "nvidia", files: ".dockerenv"},
		{name: "a pod without GPUs", driver: "nvidia", variables: "KUBERNETES_SERVICE_HOST=a NVIDIA_VISIBLE_DEVICES=void"},
		{name: "a CUDA image without GPUs", driver: "nvidia", files: ".dockerenv", variables: "NVIDIA_VISIBLE_DEVICES=all", want: 2},
		{name: "a container on a host without a driver", files: ".dockerenv", want: 2},
		{name: "a container without libcuda", driver: "nvidia", files: ".dockerenv dev/nvidia1", want: 2},
		{name: "a container that lost its GPU", driver: "nvidia", files: ".dockerenv dev/nvidia1", denied: true, want: 2},

		{name: "a job without GPUs", driver: "nvidia", files: "dev/nvidia0 dev/nvidia1", denied: true},
		{name: "a container in such a job", driver: "nvidia", files: ".singularity.d dev/nvidia0", variables: "SLURM_JOB_ID=7", denied: true},
		{name: "a job that is denied its GPU", driver: "nvidia", files: "dev/nvidia0", variables: "SLURM_JOB_GPUS=0", denied: true, want: 2},
		{name: "a job that is not confined", driver: "nvidia", files: "dev/nvidia0", variables: "SLURM_JOB_ID=7", want: 2},
	} {
		root := fstest.MapFS{}
		// Two GPUs, an NVSwitch and the board's own display.
		for address, ids := range map[string][2]string{
			"0000:1b:00.0": {"0x10de", "0x030200"}, "0000:43:00.0": {"0x10de", "0x030000"},
			"0000:07:00.0": {"0x10de", "0x068000"}, "0000:02:00.0": {"0x1a03", "0x030000"},
		} {
			device := "sys/bus/pci/devices/" + address
			root[device+"/vendor"], root[device+"/class"] = &fstest.MapFile{Data: []byte(ids[0] + "\n")}, &fstest.MapFile{Data: []byte(ids[1] + "\n")}
			if c.driver != "" {
				root[device+"/driver"] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte("../../drivers/" + c.driver)}
			}
		}
		for file := range strings.FieldsSeq(c.files) {
			root[file] = &fstest.MapFile{}
		}
		access := gpuAccess{root: root, denied: func(string) bool { return c.denied }, getenv: func(name string) (string, bool) {
			for variable := range strings.FieldsSeq(c.variables) {
				if value, ok := strings.CutPrefix(variable, name+"="); ok {
					return value, true
				}
			}
			return "", false
		}}
		if got := access.unusable(); got != c.want {
			t.Errorf("%s: %d GPUs count as unusable, want %d", c.name, got, c.want)
		}
		access.root = fstest.MapFS{}
		if access.unusable() != 0 {
			t.Errorf("%s: a machine without GPUs has unusable ones", c.name)
		}
	}
}
