//go:build amd64 || arm64

#include "textflag.h"

// Go has no build option for GOTRACEBACK=crash, so this file gives two of the
// runtime's variables the values that it would set. Of two definitions of a symbol,
// the linker keeps the larger if that one is DUPOK; the runtime's have 4 bytes.
// Should Go rename them, these become unused data, and the end-to-end tests fail.

#define CRASH 1
#define LEVEL_SYSTEM 8

// The setting in force until the runtime has read its environment.
DATA runtime·traceback_cache(SB)/4, $(LEVEL_SYSTEM|CRASH)
GLOBL runtime·traceback_cache(SB), DUPOK|NOPTR, $8

// The bits that the runtime adds to every later setting.
DATA runtime·traceback_env(SB)/4, $CRASH
GLOBL runtime·traceback_env(SB), DUPOK|NOPTR, $8

DATA ·startSetting(SB)/8, $runtime·traceback_env(SB)
GLOBL ·startSetting(SB), NOPTR, $8
