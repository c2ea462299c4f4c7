/* The exported entry of each function in interposed.h. None of them takes floating-point arguments. */
#include "hook/interposed.h"

	.set index, 0
.macro ENTRY name
	.globl \name
	.type \name, @function
\name:
	.cfi_startproc
	mov $index, %r11d
	jmp pass_on
	.cfi_endproc
	.size \name, . - \name
	.set index, index + 1
.endm

	.text
#define X(name, before) ENTRY name;
INTERPOSED(X)

pass_on:
	.cfi_startproc
	.irp register, rax, r9, r8, rcx, rdx, rsi, rdi
	push %\register
	.cfi_adjust_cfa_offset 8
	.endr
	mov %r11d, %edi
	mov %rsp, %rsi
	call interposed_call
	mov %rax, %r11
	.irp register, rdi, rsi, rdx, rcx, r8, r9, rax
	pop %\register
	.cfi_adjust_cfa_offset -8
	.endr
	jmp *%r11
	.cfi_endproc

	.section .note.GNU-stack, "", @progbits
