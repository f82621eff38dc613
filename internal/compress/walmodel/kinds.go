package walmodel

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// kind is what a group holds. It does not reach disk: it names the group in
// reports, and small groups of a kind are coded together.
type kind uint8

const (
	kindUnparsed kind = iota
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
	kindTuple
	kindUpdatedTuple
	kindOldTuple
	kindEdit
	kindEditLiterals
	kindImageOpaque
	kindImageHole
	kindImageHeader
	kindImageLSN
	kindImageChecksum
	kindPruneXid
	kindSpecial
	kindItemCount
	kindItemOrder
	kindItemSource
	kindRedirect
	kindPadding
	kindHeapState
	kindAttributeCount
	kindXmin
	kindXmax
	kindCid
	kindCtidBlock
	kindCtidOffset
	kindIndexState
	kindIndexKey
	kindInsertedKey
	kindPivotKey
	kindTIDBlock
	kindTIDOffset
	kindTIDStep
	kindPostingCount
	kindPostingBlock
	kindOtherItem
	kindCount
)

var kindNames = [kindCount]string{
	kindUnparsed:       "unparsed",
	kindPageHeader:     "WAL page headers",
	kindDefinition:     "shape definitions",
	kindShape:          "record shapes",
	kindRareShape:      "record shapes",
	kindXid:            "transaction ids",
	kindBlockStep:      "block numbers",
	kindBlockJump:      "block numbers",
	kindMain:           "main data",
	kindBlockData:      "block data",
	kindTupleCount:     "tuple counts",
	kindLoggedMasks:    "heap tuple flags",
	kindTuple:          "heap rows",
	kindUpdatedTuple:   "heap rows of updates",
	kindOldTuple:       "old heap rows",
	kindEdit:           "edits of known rows",
	kindEditLiterals:   "new bytes of edits",
	kindImageOpaque:    "unopened images",
	kindImageHole:      "page headers",
	kindImageHeader:    "page headers",
	kindImageLSN:       "page headers",
	kindImageChecksum:  "page headers",
	kindPruneXid:       "page headers",
	kindSpecial:        "page headers",
	kindItemCount:      "tuple counts",
	kindItemOrder:      "item order",
	kindItemSource:     "items seen before",
	kindRedirect:       "redirects",
	kindPadding:        "stale padding",
	kindHeapState:      "heap tuple flags",
	kindAttributeCount: "heap tuple flags",
	kindXmin:           "heap xmin",
	kindXmax:           "heap xmax",
	kindCid:            "heap command ids",
	kindCtidBlock:      "heap ctid",
	kindCtidOffset:     "heap ctid",
	kindIndexState:     "index tuple flags",
	kindIndexKey:       "index keys",
	kindInsertedKey:    "index keys of inserts",
	kindPivotKey:       "index pivot keys",
	kindTIDBlock:       "index TIDs",
	kindTIDOffset:      "index TIDs",
	kindTIDStep:        "index TIDs",
	kindPostingCount:   "index TIDs",
	kindPostingBlock:   "index TIDs",
	kindOtherItem:      "other page items",
}

// Describe names the content of a group of the last frame, and its relation if it has one.
func (d *Decoder) Describe(label column.Label) (content, relationName string) {
	if label.Owner > 0 {
		relationName = d.relations[label.Owner-1].name.String()
	}
	content = kindNames[label.Kind]
	if k := kind(label.Kind); (k == kindMain || k == kindBlockData) && label.Variant != 0 {
		content += ": " + xlog.TypeOf(uint8(label.Variant>>8), uint8(label.Variant)).Name(d.walPages[0].Magic())
	}
	return content, relationName
}
