#include "textflag.h"

// func extendedFeatures() uint32
TEXT ·extendedFeatures(SB), NOSPLIT, $0-4
	MOVL $0, ret+0(FP)
	XORL AX, AX
	CPUID
	CMPL AX, $7
	JLT  done
	MOVL $7, AX
	XORL CX, CX
	CPUID
	MOVL BX, ret+0(FP)

done:
	RET

// func flushLines(from, to uintptr, unordered bool)
TEXT ·flushLines(SB), NOSPLIT, $0-17
	MOVQ from+0(FP), AX
	MOVQ to+8(FP), BX
	ANDQ $~63, AX
	CMPB unordered+16(FP), $0
	JEQ  ordered

optimized:
	CLFLUSHOPT (AX)
	ADDQ       $64, AX
	CMPQ       AX, BX
	JCS        optimized
	MFENCE
	RET

ordered:
	CLFLUSH (AX)
	ADDQ    $64, AX
	CMPQ    AX, BX
	JCS     ordered
	MFENCE
	RET
