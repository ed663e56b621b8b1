#include "textflag.h"

// Linux lets a process read CTR_EL0 and use DC CIVAC, which cleans and invalidates a line to the point of coherency.

// func flush(from, to uintptr)
TEXT ·flush(SB), NOSPLIT, $0-16
	MOVD from+0(FP), R0
	MOVD to+8(FP), R1

	// Bits 16 to 19 are the logarithm of the words in the smallest line of any data cache.
	MRS  CTR_EL0, R2
	UBFX $16, R2, $4, R2
	MOVD $4, R3
	LSL  R2, R3, R3
	SUB  $1, R3, R2
	BIC  R2, R0, R0

line:
	DC  CIVAC, R0
	ADD R3, R0, R0
	CMP R1, R0
	BLO line
	DSB $15
	RET
