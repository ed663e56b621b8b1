//go:build !amd64

package cpuops

func processorTunings() tunings {
	return tunings{copy: straight, read: straight, readSeveral: straight, write: straight, sum: straight}
}
