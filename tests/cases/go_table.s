# Two functions between C code, in the table of Go 1.26: its header does not say where Go's code
# starts, and the runtime's record of the module does.
	.text
	.globl _start
_start:	.fill 64, 1, 0x90
first:	.fill 32, 1, 0x90
second:	.fill 16, 1, 0x90
after:	.fill 64, 1, 0x90

	.section .gopclntab, "a"
header:	.long 0xfffffff1
	.byte 0, 0, 1, 8
	.quad 2, 0, 0, names - header, 0, 0, 0, table - header
names:	.asciz "main.first"
name2:	.asciz "main.second"
table:	.long 0, record1 - table
	.long second - first, record2 - table
	.long after - first
record1:
	.long 0, 0
record2:
	.long second - first, name2 - names

	.section .go.module, "aw"
	.quad header
	.fill 20, 8, 0
	.quad after, first
