package gctune

import "syscall"

// preferHugePages is only advice, so a refusal changes nothing but speed.
func preferHugePages(memory []byte) { _ = syscall.Madvise(memory, syscall.MADV_HUGEPAGE) }
