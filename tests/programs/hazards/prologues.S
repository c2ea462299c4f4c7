/* Every kind of function entry. Each takes a small number; main() prints what each returns for 1 to 4.
 * Those named ok_* can be hooked, and those named no_* cannot. */

.macro FUNCTION name, alignment=4
	.pushsection functions, "aw"
	.quad \name
	.popsection
	.p2align \alignment
	.type \name, @function
\name:
.endm

.macro END name
	.size \name, . - \name
.endm

	.data
number:	.long 40
pointer: .quad twice
	.text
twice:	lea (%rdi, %rdi), %eax
	ret

FUNCTION ok_plain
	push %rbp; mov %rsp, %rbp; lea 1(%rdi), %eax; pop %rbp; ret
END ok_plain
FUNCTION ok_endbr
	endbr64; lea 2(%rdi), %eax; ret
END ok_endbr
FUNCTION ok_load
	mov number(%rip), %eax; add %edi, %eax; ret
END ok_load
FUNCTION ok_store_of_immediate
	addl $1000, number(%rip); mov number(%rip), %eax; ret
END ok_store_of_immediate
FUNCTION ok_compare_then_branch
	cmpb $0, number(%rip); je 1f; mov %edi, %eax; ret
1:	mov $-1, %eax; ret
END ok_compare_then_branch
FUNCTION ok_vector_load
	pshufd $0, .Laligned(%rip), %xmm0; movd %xmm0, %eax; ret
END ok_vector_load
FUNCTION ok_thread_local
	mov %fs:0, %rax; sub %fs:0, %rax; add %edi, %eax; ret
END ok_thread_local
FUNCTION ok_short_branch
	cmp $2, %edi; jg 1f; mov $5, %eax; ret
1:	mov $6, %eax; ret
END ok_short_branch
FUNCTION ok_long_branch
	cmp $2, %edi; {disp32} jg twice; mov $7, %eax; ret
END ok_long_branch
FUNCTION ok_branch_within_patch
	jmp 1f; int3
1:	mov %edi, %eax; ret
END ok_branch_within_patch
FUNCTION ok_short_jump
	jmp 1f; .skip 8, 0xcc
1:	mov %edi, %eax; ret
END ok_short_jump
FUNCTION ok_tail_jump
	{disp32} jmp twice
END ok_tail_jump
FUNCTION ok_jump_through_memory
	jmp *pointer(%rip)
END ok_jump_through_memory
FUNCTION ok_call
	push %rax; call twice; pop %rdx; inc %eax; ret
END ok_call
FUNCTION ok_call_through_memory
	push %rax; call *pointer(%rip); pop %rdx; dec %eax; ret
END ok_call_through_memory
FUNCTION ok_call_through_register /* main() passes twice as the second argument */
	push %rax; mov %edi, %edi; call *%rsi; pop %rdx; ret
END ok_call_through_register
FUNCTION ok_own_address
	call 1f
1:	pop %rax; lea ok_own_address(%rip), %rdx; sub %rdx, %rax; ret
END ok_own_address
FUNCTION ok_short_and_padded
	mov %edi, %eax; ret
END ok_short_and_padded
FUNCTION ok_red_zone
	mov %edi, -128(%rsp); mov -128(%rsp), %eax; ret
END ok_red_zone
FUNCTION ok_loop_at_entry /* main() passes 0 as the third */
1:	add %edi, %edx; dec %edi; jnz 1b; mov %edx, %eax; ret
END ok_loop_at_entry
FUNCTION ok_loop_with_exit_and_data
1:	test %edi, %edi; jz 2f; add number(%rip), %edx; dec %edi; jmp 1b
2:	mov %edx, %eax; ret
END ok_loop_with_exit_and_data
FUNCTION ok_without_size
	lea 9(%rdi), %eax; inc %eax; ret

FUNCTION no_loop_to_third_byte
	xor %eax, %eax
1:	add %edi, %eax; dec %edi; jnz 1b; ret
END no_loop_to_third_byte
FUNCTION no_loop_with_call
1:	push %rdi; mov %edi, %edi; mov %edi, %edi; call twice; pop %rdi; dec %edi; jnz 1b; ret
END no_loop_with_call
FUNCTION no_call_returns_into_patch
	push %rax; call *%rsi; pop %rdx; ret
END no_call_returns_into_patch
FUNCTION no_jump_without_long_form
	mov %edi, %ecx; jrcxz 1f; inc %ecx
1:	mov %ecx, %eax; ret
END no_jump_without_long_form
FUNCTION no_room
	mov %edi, %eax; ret
END no_room
FUNCTION ok_close_behind, 0
	lea 3(%rdi), %eax; inc %eax; ret
END ok_close_behind
FUNCTION no_shared_body
	xor %eax, %eax
.Lshared: add %edi, %eax; inc %eax; ret
END no_shared_body
FUNCTION ok_sharer
	mov $50, %eax; jmp .Lshared
END ok_sharer

/* A retry from a catch block, which the compiler has put far away. */
FUNCTION no_return_from_cold_part
	push %rbx
.Lretry: dec %edi; jnz .Lcold; mov %edx, %eax; pop %rbx; ret
END no_return_from_cold_part
	.skip 8192, 0xcc
.Lcold:	add $3, %edx; jmp .Lretry

/* A switch in a loop, whose empty cases lead straight to the loop's head. */
FUNCTION no_table_to_third_byte
	xor %eax, %eax
.Lhead:	inc %eax; dec %edi; lea .Ltable(%rip), %rdx; movslq (%rdx, %rdi, 4), %rcx; add %rdx, %rcx; jmp *%rcx
.Lout:	ret
END no_table_to_third_byte

/* A symbol for a label that is reached with registers pushed. */
FUNCTION ok_pusher
	.cfi_startproc
	push %rdi
	.cfi_adjust_cfa_offset 8
	.nops 5
END ok_pusher
	.type no_label_in_frame, @function
no_label_in_frame:
	.nops 5
	pop %rax
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc
END no_label_in_frame

	.globl main
	.type main, @function
main:
	push %rbx; push %rbp; push %rax
	lea __start_functions(%rip), %rbx
1:	mov $1, %ebp
2:	mov %ebp, %edi; lea twice(%rip), %rsi; xor %edx, %edx
	call *(%rbx)
	lea .Lformat(%rip), %rdi; mov %eax, %esi; xor %eax, %eax
	call printf@PLT
	inc %ebp; cmp $4, %ebp; jle 2b
	add $8, %rbx; lea __stop_functions(%rip), %rax; cmp %rax, %rbx; jb 1b
	pop %rax; pop %rbp; pop %rbx; xor %eax, %eax; ret
END main

	.section .rodata
	.p2align 4
.Laligned: .long 77, 0, 0, 0
.Ltable: .long .Lout - .Ltable, .Lhead - .Ltable, .Lhead - .Ltable, .Lhead - .Ltable
.Lformat: .asciz "%d\n"

	.section .note.GNU-stack, "", @progbits
