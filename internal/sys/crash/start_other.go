//go:build !amd64 && !arm64

package crash

func clearStartSetting() {}
