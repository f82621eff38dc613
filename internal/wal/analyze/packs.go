package analyze

import "fmt"

// Packs is an estimate of what `wal pack` would make of the input.
type Packs struct {
	// SingleBytes is the input as pgcinch stores it at its default level.
	SingleBytes int64 `json:"single_bytes"`
	Bytes       int64 `json:"bytes"`
	// WholeImages is the share of the page images that would still be stored whole.
	WholeImages float64 `json:"whole_images"`
}

// worthPacking is the least saving for which packs are advised. They make a fetch slower, and damage costlier.
const worthPacking = 0.25

func (a *analysis) addPacks(r *Report, scale float64) {
	share, otherBytes := a.packs.Images(scale)
	single := r.form(defaultForm).Bytes
	saved := whole((1-share)*float64(r.Total.ImageBytesAfter) - otherBytes)
	r.Packs = Packs{SingleBytes: single, Bytes: single - max(saved, 0), WholeImages: share}
}

func advisePacks(r *Report) string {
	p := r.Packs
	if p.Bytes == 0 || saving(p.SingleBytes, p.Bytes) < worthPacking {
		return "pgcinch wal pack would gain little on this WAL: too little of it is pages that are logged again and again."
	}
	return fmt.Sprintf("Pack old WAL with pgcinch wal pack: that makes it about %.1f times smaller again.", float64(p.SingleBytes)/float64(p.Bytes))
}
