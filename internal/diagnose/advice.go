package diagnose

import "github.com/go-transferbench/transferbench/internal/result"

// Advice says what to try for a kind of fault in an area.
func Advice(kind result.FindingKind, area result.Area) string {
	switch {
	case kind == result.KindBusy || kind == result.KindNoMemory:
		return "Find what holds the GPU with nvidia-smi, and check again when it is idle."
	case kind == result.KindNoAccess:
		return "This is software, not hardware. GPUDirect needs the open kernel driver for dma-buf, or the module nvidia-peermem; compare the rank with one that has it."
	case area == result.AreaGPUDirect:
		return "Check ACS and the IOMMU on the bridges between the NIC and the GPU, and compare nvidia-smi topo -m with a healthy node. If the two are far apart by design, declare a limit."
	case area == result.AreaPodLinks:
		return "Check nvidia-smi nvlink -s and -e, the fabric state in nvidia-smi -q, nvidia-imex, and the switch trays and cable cartridges."
	case area == result.AreaNIC || area == result.AreaRank || area == result.AreaRoute || area == result.AreaRail:
		return networkAdvice(kind, area)
	case kind == result.KindFaulted:
		return "The first Xid error in the kernel's log names the GPU and the cause. Reset the GPU or power-cycle the node; if it happens again, follow NVIDIA's advice for that Xid."
	case kind == result.KindMissing:
		return "Check that CUDA_VISIBLE_DEVICES, the scheduler or the container does not hide it. Then look for Xid 79 in the kernel's log and for the GPU in lspci. Power-cycle the node; if the GPU stays away, reseat or replace it."
	case area == result.AreaCompute && kind == result.KindCorrupt:
		return "Take the node out of service, and distrust what this GPU has computed. Look for Xid and ECC errors in the kernel's log, and undo any overclocking. If it happens again, replace the GPU."
	case area == result.AreaCompute && kind == result.KindSlow:
		return "Watch nvidia-smi -q -d PERFORMANCE,CLOCK,POWER,TEMPERATURE under load. Look for locked clocks, then at the airflow, the heat sink and the power cables. If they are in order, replace the GPU."
	case kind == result.KindCorrupt:
		return "Take the node out of service. Look for Xid and ECC errors in the kernel's log, and for ACS or IOMMU settings that misroute peer traffic. If it happens again, replace the part."
	case kind == result.KindStuck:
		return "Look for Xid errors in the kernel's log, and check ACS, the IOMMU and nvidia-fabricmanager. The GPU may need a reset."
	case kind == result.KindNoPeer:
		return "Compare nvidia-smi topo -p2p r with a healthy node, and check that nvidia-fabricmanager runs where there are NVSwitches."
	case area == result.AreaGPUMemory:
		return "Check the memory's clock, temperature and remapped rows with nvidia-smi -q. If they are in order, replace the GPU."
	case area == result.AreaHostLink:
		return "Compare LnkSta with LnkCap in lspci -vv for the GPU and each bridge above it, then reseat the card or its riser. If the slot is narrow by design, declare that with --expect-pcie-width. In a VM, check that it shows the GPU's real NUMA node."
	}
	return "Check nvidia-smi nvlink -s and -e, or ACS on the bridges of a PCIe path. With NVSwitch, check nvidia-fabricmanager. Reset the GPUs to retrain their links; if that does not help, reseat the GPU or the bridge."
}

func networkAdvice(kind result.FindingKind, area result.Area) string {
	switch {
	case kind == result.KindMissing:
		return "Look for the adapter in lspci and ibv_devices, and for its driver's errors in the kernel's log. Power-cycle the node; if it stays away, reseat or replace it."
	case kind == result.KindLinkDown:
		return "Check the port with ibstat or ethtool, then its cable, its transceivers, its switch port and the subnet manager. If it is unused by design, leave it out with the NIC filter."
	case kind == result.KindCorrupt:
		return "Take the part out of service. Look for PCIe and memory errors in the kernel's log, and at the error counters of the ports and switches on the way. If it happens again, replace the part."
	case kind == result.KindStuck:
		return "Check that the ports are cabled to the same rail and can reach each other: addresses, GIDs, MTU, partition keys and firewalls. Then check their error counters."
	case area == result.AreaRoute:
		return "Check the error and congestion counters of both ports and of the switches between them, and look for other jobs' traffic."
	case area == result.AreaRail:
		return "Check what all ranks share: switches and their uplinks, MTU, congestion control and the adapters' PCIe slots. If they are slower by design, declare that with --limit-nic."
	case area == result.AreaRank:
		return "Look for other load on the node, and compare its BIOS, IOMMU, firmware and MTU settings with a healthy one. Then check the switch that its ports share."
	}
	return "Check the port's rate and error counters with mlxlink or ethtool, and compare LnkSta with LnkCap in lspci -vv. Reseat or swap the cable, then the adapter. With TCP, first look for load on the CPUs."
}

const noGPUAdvice = "With no GPU at all, look at the software first: nvidia-smi, the driver's libraries and services, and CUDA_VISIBLE_DEVICES. Only if lspci lacks the GPUs too, power-cycle the node."
