# Two functions between C code, in the table of Go 1.GO. The second has main.inner inlined in its
# second half, by a call in its first. Since Go 1.26, the header does not say where Go's code starts,
# and the runtime's record of the module does.
.ifndef GO
	GO = 26
.endif

	.text
	.globl _start
_start:	.fill 64, 1, 0x90
first:	.fill 32, 1, 0x90
second:	.fill 16, 1, 0x90
after:	.fill 64, 1, 0x90

.macro code label
.if GO >= 18
	.long \label - first
.else
	.quad \label
.endif
.endm

.macro entry label, record
	code \label
.if GO >= 18
	.long \record - records
.else
	.quad \record - records
.endif
.endm

.macro record label, name, files, lines, calls
	code \label
	.long \name - names, 0, 0, 0, \files - values, \lines - values, 3
.if GO >= 16
	.long 0			# Its unit's first file.
.endif
.if GO >= 20
	.long 10		# Its first line.
.endif
	.byte 0, 0, 0, 5
.if GO >= 13
	.long 0, 0, \calls - values
.else
	.long 0, \calls - values, 0
.endif
.if GO >= 18
	.long -1, -1, -1, tree - data, -1
.elseif GO >= 16
	.balign 8
	.quad 0, 0, 0, tree, 0
.else
	.balign 8
	.quad 0, 0, 0, 0, tree
.endif
.endm

.macro entries
	entry first, record1
	entry second, record2
	code after
.endm

	.section .gopclntab, "aw"
	.balign 8
header:
.if GO >= 16
.if GO >= 20
	.long 0xfffffff1
.elseif GO >= 18
	.long 0xfffffff0
.else
	.long 0xfffffffa
.endif
	.byte 0, 0, 1, 8
	.quad 2, 0
.if GO >= 26
	.quad 0
.elseif GO >= 18
	.quad first
.endif
	.quad names - header, units - header, files - header, values - header, records - header
records:
	entries
values:	.byte 0
names:
.else
names: files: values: records:
	.long 0xfffffffb
	.byte 0, 0, 1, 8
	.quad 2
	entries
	.long units - header
.endif
name1:	.asciz "main.first"
name2:	.asciz "main.second"
name3:	.asciz "main.inner"
.if GO >= 16
files:
.endif
file1:	.asciz "/src/main.go"
file2:	.asciz "/src/inner.go"
units:	.long 3, file1 - files, file2 - files

# Twice the rise of a value, from -1, and the bytes of code that have it.
files1:	.byte 4, 32, 0
lines1:	.byte 22, 32, 0
files2:	.byte 4, 8, 2, 8, 0
lines2:	.byte 42, 8, 20, 8, 0
calls2:	.byte 0, 8, 2, 8, 0

	.balign 8
record1:
	record first, name1, files1, lines1, values
record2:
	record second, name2, files2, lines2, calls2

	.section .rodata
data:	.quad 0
.if GO >= 20
tree:	.long 0, name3 - names, 4, 29
.else
tree:	.long -1, 1, 20, name3 - names, 4
.endif

.if GO >= 13
	.section .go.buildinfo, "aw"
	.quad 0
.endif

	.data
	.quad header, names
	.fill 19, 8, 0
	.quad after, first
	.fill 15, 8, 0
.if GO >= 20
	.quad 0, 0
.endif
	.quad data
