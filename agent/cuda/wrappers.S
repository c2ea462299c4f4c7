/* A wrapper for each binding. No function of the driver's that is wrapped takes a floating-point argument. */
#include "cuda/binding.h"

	.text
	.balign WRAPPER_SIZE
	.globl cuda_wrappers
	.hidden cuda_wrappers
	.type cuda_wrappers, @function
cuda_wrappers:
	.cfi_startproc
	.set index, 0
	.rept BINDING_LIMIT
	mov $index, %r11d
	jmp .Lenter
	.balign WRAPPER_SIZE
	.set index, index + 1
	.endr
.Lenter:
	.irp register, rax, r9, r8, rcx, rdx, rsi, rdi
	push %\register
	.cfi_adjust_cfa_offset 8
	.endr
	mov %r11d, %edi
	mov %rsp, %rsi
	lea 64(%rsp), %rdx
	call cuda_enter
	add $56, %rsp
	.cfi_adjust_cfa_offset -56
	ret
	.cfi_endproc
	.size cuda_wrappers, . - cuda_wrappers

/* cuda_call_via(a, b, function, ret): calls function(a, b), which returns by way of the ret instruction
 * at `ret`, and so takes that instruction's module for its caller. */
	.globl cuda_call_via
	.hidden cuda_call_via
	.type cuda_call_via, @function
cuda_call_via:
	.cfi_startproc
	lea 1f(%rip), %rax
	push %rax
	.cfi_adjust_cfa_offset 8
	push %rcx
	.cfi_adjust_cfa_offset 8
	jmp *%rdx
	.cfi_adjust_cfa_offset -16
1:	ret
	.cfi_endproc
	.size cuda_call_via, . - cuda_call_via

	.section .note.GNU-stack, "", @progbits
