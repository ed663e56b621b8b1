#include "go_asm.h"
#include "textflag.h"

DATA  lanes<>+0(SB)/8, $0x0706050403020100
GLOBL lanes<>(SB), RODATA|NOPTR, $8

#define BROADCAST(value, x, y) \
	MOVL         value, AX \
	VMOVD        AX, x     \
	VPBROADCASTD x, y

// func generateAVX2(out *uint32, count int, s *stream)
TEXT ·generateAVX2(SB), NOSPLIT, $0-24
	MOVQ      out+0(FP), DI
	MOVQ      count+8(FP), CX
	MOVQ      s+16(FP), SI
	MOVBLZX   stream_summable(SI), DX
	BROADCAST(stream_counter(SI), X2, Y2)
	BROADCAST(stream_xor(SI), X3, Y3)
	BROADCAST(stream_keep(SI), X4, Y4)
	BROADCAST(stream_set(SI), X5, Y5)
	BROADCAST($const_mixA, X6, Y6)
	BROADCAST($const_mixB, X7, Y7)
	BROADCAST($8, X8, Y8)
	VPMOVZXBD lanes<>(SB), Y0
	VPADDD    Y0, Y2, Y2

vector:
	// Y0 = scramble(Y2) ^ xor
	VPSRLD  $16, Y2, Y0
	VPXOR   Y2, Y0, Y0
	VPMULLD Y6, Y0, Y0
	VPSRLD  $13, Y0, Y1
	VPXOR   Y1, Y0, Y0
	VPMULLD Y7, Y0, Y0
	VPSRLD  $16, Y0, Y1
	VPXOR   Y1, Y0, Y0
	VPXOR   Y3, Y0, Y0

	TESTL     DX, DX
	JZ        mask
	VPSRAD    $const_summableShift, Y0, Y0
	VCVTDQ2PS Y0, Y0

mask:
	VPAND   Y4, Y0, Y0
	VPOR    Y5, Y0, Y0
	VMOVDQU Y0, (DI)
	VPADDD  Y8, Y2, Y2
	ADDQ    $32, DI
	SUBQ    $8, CX
	JNZ     vector
	VZEROUPPER
	RET
