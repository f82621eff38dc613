//go:build !purego

#include "textflag.h"

// For VPSHUFB: bytes 8 to 15 are the powers of two, falling.
DATA powers<>+0(SB)/8, $0
DATA powers<>+8(SB)/8, $0x0102040810204080
GLOBL powers<>(SB), RODATA|NOPTR, $16

DATA lanes<>+0(SB)/8, $0x0003000200010000
DATA lanes<>+8(SB)/8, $0x0007000600050004
DATA lanes<>+16(SB)/8, $0x000b000a00090008
DATA lanes<>+24(SB)/8, $0x000f000e000d000c
GLOBL lanes<>(SB), RODATA|NOPTR, $32

// An empty slot, and then a mask for a slot's tag.
DATA empty<>+62(SB)/2, $0xffff
GLOBL empty<>(SB), RODATA|NOPTR, $64

DATA words<>+0(SB)/4, $0x000f000f
DATA words<>+4(SB)/4, $0x01010101
DATA words<>+8(SB)/4, $0x08000800
DATA words<>+12(SB)/4, $0x07ff07ff
DATA words<>+16(SB)/4, $0x20002000
DATA words<>+20(SB)/4, $0x0f0e0f0e
DATA words<>+24(SB)/4, $0x80008000
DATA words<>+28(SB)/4, $0x00010001
GLOBL words<>(SB), RODATA|NOPTR, $32

// LOAD puts the costs of context i in y. It leaves their address and their tag on the stack.
#define LOAD(i, y) \
	MOVL    (4*i)(SI), AX    \
	SHRXL   CX, AX, DX       \
	XORL    R8, DX           \
	SHLQ    $5, DX           \
	ADDQ    DI, DX           \
	MOVQ    DX, (16*i)(SP)   \
	SHRL    $7, AX           \
	ADDL    R8, AX           \
	MOVBLZX AX, AX           \
	MOVBLZX 30(DX), BX       \
	CMPB    AX, 31(DX)       \
	CMOVQNE R9, DX           \
	CMOVLNE R10, BX          \
	VMOVDQU (DX), y          \
	MOVL    AX, (16*i+8)(SP) \
	MOVL    BX, (16*i+12)(SP)

// LEARN adds the errors in Y6 to the costs in y, and stores them with their new tag.
#define LEARN(i, y) \
	MOVL         (16*i+8)(SP), AX  \
	MOVL         (16*i+12)(SP), BX \
	VPBROADCASTW (R11)(BX*2), Y7   \
	VPMULHRSW    Y6, Y7, Y7        \
	VPADDSW      Y7, y, y          \
	CMPL         BX, $255          \
	ADCL         $0, BX            \
	SHLL         $8, AX            \
	ORL          BX, AX            \
	VMOVD        AX, X7            \
	VPBROADCASTW X7, Y7            \
	VPBLENDVB    Y14, Y7, y, y     \
	MOVQ         (16*i)(SP), DX    \
	VMOVDQU      y, (DX)

// func stepAVX2(slots *slot, shift uint32, contexts *Contexts, node uint32, rates *[256]int16, width, code uint64, digit uint32) (coded uint32, below, share uint64)
TEXT ·stepAVX2(SB), NOSPLIT, $168-88
	MOVQ slots+0(FP), DI
	MOVL shift+8(FP), CX
	MOVQ contexts+16(FP), SI
	MOVL node+24(FP), R8
	MOVQ rates+32(FP), R11
	LEAQ empty<>(SB), R9
	XORL R10, R10
	LOAD(0, Y0)
	LOAD(1, Y1)
	LOAD(2, Y2)
	LOAD(3, Y3)
	LOAD(4, Y4)
	LOAD(5, Y5)

	// Y6: by how much each digit's cost exceeds the lowest.
	VMOVDQU      32(R9), Y14
	VPBROADCASTD words<>+24(SB), Y13
	VPADDSW      Y0, Y1, Y6
	VPADDSW      Y2, Y6, Y6
	VPADDSW      Y3, Y6, Y6
	VPADDSW      Y4, Y6, Y6
	VPADDSW      Y5, Y6, Y6
	VPXOR        Y13, Y6, Y6
	VPOR         Y14, Y6, Y6
	VEXTRACTI128 $1, Y6, X7
	VPMINUW      X6, X7, X7
	VPHMINPOSUW  X7, X7
	VPBROADCASTW X7, Y7
	VPSUBW       Y7, Y6, Y6

	// Y6: the weights.
	VPSRLW         $11, Y6, Y7
	VPBROADCASTD   words<>+0(SB), Y8
	VPMINUW        Y8, Y7, Y7
	VPBROADCASTD   words<>+4(SB), Y8
	VPMULLW        Y8, Y7, Y7
	VPBROADCASTD   words<>+8(SB), Y8
	VPADDW         Y8, Y7, Y7
	VBROADCASTI128 powers<>(SB), Y8
	VPSHUFB        Y7, Y8, Y7
	VPBROADCASTD   words<>+12(SB), Y8
	VPAND          Y8, Y6, Y6
	VPADDW         Y6, Y6, Y6
	VPBROADCASTD   words<>+16(SB), Y8
	VPSUBW         Y6, Y8, Y6
	VPMULHUW       Y7, Y6, Y6

	// Y9: the frequencies. Y7: their running sums. R12: their total.
	VPBROADCASTD words<>+28(SB), Y8
	VPADDW       Y8, Y6, Y9
	VPANDN       Y9, Y14, Y9
	VPSLLDQ      $2, Y9, Y7
	VPADDW       Y9, Y7, Y7
	VPSLLDQ      $4, Y7, Y8
	VPADDW       Y8, Y7, Y7
	VPSLLDQ      $8, Y7, Y8
	VPADDW       Y8, Y7, Y7
	VPBROADCASTD words<>+20(SB), Y8
	VPSHUFB      Y8, Y7, Y8
	VPERM2I128   $0x08, Y8, Y8, Y8
	VPADDW       Y8, Y7, Y7
	VMOVDQU      Y7, 96(SP)
	VMOVDQU      Y9, 128(SP)
	MOVWLZX      126(SP), R12

	// R13: the part of the width for a frequency of 1.
	MOVQ width+40(FP), AX
	XORL DX, DX
	DIVQ R12
	MOVQ AX, R13
	MOVL digit+56(FP), R8
	CMPL R8, $15
	JB   known

	// The digit is the number of running sums that the code has passed.
	MOVQ         code+48(FP), AX
	XORL         DX, DX
	DIVQ         R13
	VMOVD        AX, X8
	VPBROADCASTW X8, Y8
	VPMINUW      Y7, Y8, Y8
	VPCMPEQW     Y7, Y8, Y8
	VPMOVMSKB    Y8, R8
	ANDL         $0x05555555, R8
	POPCNTL      R8, R8

known:
	MOVL    R8, coded+64(FP)
	MOVWLZX 96(SP)(R8*2), AX
	MOVWLZX 128(SP)(R8*2), BX
	SUBQ    BX, AX
	IMULQ   R13, AX
	IMULQ   R13, BX
	MOVQ    AX, below+72(FP)
	MOVQ    BX, share+80(FP)

	// Y6: each digit's probability, less 1 for the one that came.
	MOVL         $0x10000000, AX
	XORL         DX, DX
	DIVL         R12
	VMOVD        AX, X8
	VPBROADCASTW X8, Y8
	VPSLLW       $3, Y6, Y6
	VPMULHUW     Y8, Y6, Y6
	VMOVD        R8, X8
	VPBROADCASTW X8, Y8
	VPCMPEQW     lanes<>(SB), Y8, Y8
	VPAND        Y13, Y8, Y8
	VPADDW       Y8, Y6, Y6
	LEARN(0, Y0)
	LEARN(1, Y1)
	LEARN(2, Y2)
	LEARN(3, Y3)
	LEARN(4, Y4)
	LEARN(5, Y5)
	VZEROUPPER
	RET

// PREFETCH asks for the slots of context i at the first nodes.
#define PREFETCH(i) \
	SHRXL      CX, (4*i)(SI), DX \
	SHLQ       $5, DX            \
	PREFETCHT0 (DI)(DX*1)        \
	XORQ       $64, DX           \
	PREFETCHT0 (DI)(DX*1)        \
	XORQ       $192, DX          \
	PREFETCHT0 (DI)(DX*1)

// func prefetchAVX2(slots *slot, shift uint32, contexts *Contexts, head *uint32)
TEXT ·prefetchAVX2(SB), NOSPLIT, $0-32
	MOVQ slots+0(FP), DI
	MOVL shift+8(FP), CX
	MOVQ contexts+16(FP), SI
	MOVQ head+24(FP), AX
	PREFETCHT0 (AX)
	PREFETCH(4)
	PREFETCH(3)
	PREFETCH(2)
	RET
