package walmodel

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/pagemodel"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// The kinds of the groups that pagemodel does not have.
const (
	kindUnparsed = pagemodel.KindCount + iota
	kindPageHeader
	kindDefinition
	kindShape
	kindRareShape
	kindXid
	kindBlockStep
	kindBlockJump
	kindMain
	kindBlockData
	kindTupleCount
	kindLoggedMasks
	kindCounterStep
	kindEdit
	kindEditLiterals
	kindImageOpaque
	kindImageHole
	kindImageHeader
	kindImageLSN
	kindImageChecksum
	kindPruneXid
	kindSpecial
	kindSharedName
	kindCount
)

var kindNames = [kindCount]string{
	kindUnparsed:      "unparsed",
	kindPageHeader:    "WAL page headers",
	kindDefinition:    "shape definitions",
	kindShape:         "record shapes",
	kindRareShape:     "record shapes",
	kindXid:           "transaction ids",
	kindBlockStep:     "block numbers",
	kindBlockJump:     "block numbers",
	kindMain:          "main data",
	kindBlockData:     "block data",
	kindTupleCount:    "tuple counts",
	kindLoggedMasks:   "heap tuple flags",
	kindCounterStep:   "steps of counters",
	kindEdit:          "edits of known rows",
	kindEditLiterals:  "new bytes of edits",
	kindImageOpaque:   "unopened images",
	kindImageHole:     "page headers",
	kindImageHeader:   "page headers",
	kindImageLSN:      "page headers",
	kindImageChecksum: "page headers",
	kindPruneXid:      "page headers",
	kindSharedName:    "names of rare relations",
	kindSpecial:       "page headers",
}

// Describe names the content of a group of the last frame, and its relation if it has one.
func (d *Decoder) Describe(label column.Label) (content, relationName string) {
	if label.Owner > 0 && !d.relations[label.Owner-1].shared {
		relationName = d.relations[label.Owner-1].name.String()
	}
	k := pagemodel.Kind(label.Kind)
	if k < pagemodel.KindCount {
		return k.String(), relationName
	}
	content = kindNames[k]
	if (k == kindMain || k == kindBlockData) && label.Variant != 0 {
		content += ": " + xlog.TypeOf(uint8(label.Variant>>8), uint8(label.Variant)).Name(d.walPages[0].Magic())
	}
	return content, relationName
}
