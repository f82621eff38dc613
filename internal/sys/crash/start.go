//go:build amd64 || arm64

package crash

// startSetting points to the runtime's traceback_env. It is set in start.s.
var startSetting *uint32

func clearStartSetting() { *startSetting = 0 }
