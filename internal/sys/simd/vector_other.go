//go:build !amd64 || purego

package simd

var hasVectors = false

func vectorVarying(*[Window]byte, []byte, []Place) bool  { return false }
func vectorBounds(values []uint64) (uint64, uint64, int) { return values[0], values[0], 0 }
func vectorDifferences([]byte, []uint64, []uint64) int   { return 0 }
func vectorFoldSteps([]uint64, uint) int                 { return 0 }
func vectorNarrow8([]byte, []uint64, uint64) int         { return 0 }
func vectorWiden8([]uint64, []byte, uint64) int          { return 0 }
func vectorNarrow32([]uint32, []uint64) int              { return 0 }
func vectorWiden32([]uint64, []uint32) int               { return 0 }
func vectorFill([]uint64, uint64) int                    { return 0 }
func vectorCRC([]byte, *[20]byte) (uint32, bool)         { return 0, false }
func vectorCSV(*CSV, []byte) (int, int, int)             { return 0, 0, 0 }
func vectorMixLanes(*[Lanes]uint32, []byte) bool         { return false }

func vectorLink([]uint16, []byte, *LinkTable, uint32) int                   { return 0 }
func vectorPglz(*PglzState, []byte, []byte, []uint16, int)                  {}
func vectorLZ4(*LZ4State, []byte, []byte, *[1 << 13]uint32, uint64, uint64) {}
