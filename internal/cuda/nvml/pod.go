//go:build cgo && !nonvml

package nvml

import (
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/go-transferbench/transferbench/transfer"
)

// The second call is deprecated, but older drivers have only that.
const fabricInfo, oldFabricInfo = "nvmlDeviceGetGpuFabricInfoV", "nvmlDeviceGetGpuFabricInfo"

func (l *library) pod(gpus []transfer.GPU) (string, error) {
	var first string
	for i := range gpus {
		device, err := l.find(i, &gpus[i])
		if err != nil {
			return "", err
		}
		id, err := l.domain(i, device)
		switch {
		case err != nil:
			return "", err
		case i == 0:
			first = id
		case id != first:
			return "", fmt.Errorf("G0 and G%d are in different NVLink domains (%s and %s)", i, first, id)
		}
	}
	return first, nil
}

// domain returns a GPU's cluster and its clique, which is the part of the cluster that it can reach.
func (l *library) domain(index int, device nvml.Device) (string, error) {
	var (
		info   nvml.GpuFabricInfo
		status nvml.Return
	)
	if l.has(fabricInfo) {
		var v2 nvml.GpuFabricInfo_v2
		v2, status = query(l, fabricInfo, device.GetGpuFabricInfoV().V2)
		info = nvml.GpuFabricInfo{ClusterUuid: v2.ClusterUuid, Status: v2.Status, CliqueId: v2.CliqueId, State: v2.State}
	} else if err := l.need(oldFabricInfo); err != nil {
		return "", err
	} else {
		info, status = query(l, oldFabricInfo, device.GetGpuFabricInfo)
	}
	uuid := info.ClusterUuid
	switch {
	case status == nvml.ERROR_NOT_SUPPORTED || status == nvml.SUCCESS && info.State == nvml.GPU_FABRIC_STATE_NOT_SUPPORTED:
		return "", fmt.Errorf("GPU %d is on no NVLink fabric", index)
	case status != nvml.SUCCESS:
		return "", fmt.Errorf("NVML could not read the fabric state of G%d (%s)", index, status.String())
	case info.State != nvml.GPU_FABRIC_STATE_COMPLETED:
		return "", fmt.Errorf("GPU %d has not yet registered with the fabric manager", index)
	case nvml.Return(info.Status) != nvml.SUCCESS:
		return "", fmt.Errorf("GPU %d failed to register with the fabric manager (%s)", index, nvml.Return(info.Status).String())
	case uuid == [len(uuid)]byte{}:
		// Every HGX board says this, and no two of them are joined.
		return "", fmt.Errorf("the NVLink fabric of G%d ends at this machine", index)
	}
	return fmt.Sprintf("%x-%x-%x-%x-%x.%d", uuid[:4], uuid[4:6], uuid[6:8], uuid[8:10], uuid[10:], info.CliqueId), nil
}
