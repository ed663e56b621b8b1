package cpuops

import (
	"sync"

	"golang.org/x/sys/cpu"
)

func vectorSets() (sets []instructionSet) {
	if cpu.X86.HasAVX512F {
		sets = append(sets, instructionSet{"avx512", moveAVX512, readAVX512})
	}
	if cpu.X86.HasAVX2 {
		sets = append(sets, instructionSet{"avx2", moveAVX2, readAVX2})
	}
	return sets
}

// processorTunings asks only once, since a hypervisor traps CPUID.
var processorTunings = sync.OnceValue(func() tunings {
	const genuineIntel, zen5Family = 'G' | 'e'<<8 | 'n'<<16 | 'u'<<24, 0x1A
	_, vendor := cpuid(0)
	signature, _ := cpuid(1)
	switch family := signature>>8&0xF + signature>>20&0xFF; {
	case vendor == genuineIntel:
		// A Xeon's core has few misses in flight at L1, and many more at L2, one stream a page.
		interleaved := tuning{pages: 4, prefetch: prefetchL2, ahead: 4 * pageBytes}
		return tunings{
			copy: interleaved, read: interleaved, readSeveral: interleaved, write: straight, sum: interleaved,
			fastStrings: cpu.X86.HasERMS,
		}
	case family >= zen5Family:
		// On Zen 5 a software prefetch only slows the short loop down, and AVX2 streams about 2% faster than AVX-512.
		far := tuning{pages: 1, prefetch: prefetchL1, ahead: 3072}
		return tunings{
			copy: straight, read: straight, readSeveral: far, write: straight, sum: straight,
			streamingSet: "avx2", fastStrings: cpu.X86.HasERMS,
		}
	default:
		// On Zen 3, walking several pages at once slows a copy by a third or more.
		near := tuning{pages: 1, prefetch: prefetchL1, ahead: 1024}
		return tunings{copy: near, read: near, readSeveral: near, write: straight, sum: straight}
	}
})

// cpuid returns two registers of a leaf. Leaf 0 has the first four letters of the
// maker's name in EBX, and leaf 1 has the processor's family in EAX.
func cpuid(leaf uint32) (eax, ebx uint32)

func moveAVX2(p *pass)
func readAVX2(p *pass)
func moveAVX512(p *pass)
func readAVX512(p *pass)
