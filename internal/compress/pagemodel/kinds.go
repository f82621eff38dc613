package pagemodel

// Kind is what a group holds. It does not reach disk: it names the group in
// reports, and small groups of one kind are coded together.
type Kind uint8

// The kinds of this package's groups. A caller numbers its own from KindCount on.
const (
	kindTuple Kind = iota
	kindUpdatedTuple
	kindOldTuple
	kindItemCount
	kindItemOrder
	kindItemSource
	kindRedirect
	KindPadding
	kindHeapState
	kindAttributeCount
	kindXmin
	kindXmax
	kindCid
	kindCtidBlock
	kindCtidOffset
	kindIndexState
	kindIndexKey
	KindInsertedKey
	kindPivotKey
	kindTIDBlock
	kindTIDOffset
	kindTIDStep
	kindPostingCount
	kindPostingBlock
	kindOtherItem
	kindRecall
	kindRecallDistance
	kindListCount
	kindListBlock
	kindListStart
	kindListStep
	kindListOffset
	kindListDrop
	kindBetweenLists
	kindTerm
	kindTermCode
	kindTermNumber
	KindCount
)

var kindNames = [KindCount]string{
	kindTuple:          "heap rows",
	kindUpdatedTuple:   "heap rows of updates",
	kindOldTuple:       "old heap rows",
	kindItemCount:      "tuple counts",
	kindItemOrder:      "item order",
	kindItemSource:     "items seen before",
	kindRedirect:       "redirects",
	KindPadding:        "stale padding",
	kindHeapState:      "heap tuple flags",
	kindAttributeCount: "heap tuple flags",
	kindXmin:           "heap xmin",
	kindXmax:           "heap xmax",
	kindCid:            "heap command ids",
	kindCtidBlock:      "heap ctid",
	kindCtidOffset:     "heap ctid",
	kindIndexState:     "index tuple flags",
	kindIndexKey:       "index keys",
	KindInsertedKey:    "index keys of inserts",
	kindPivotKey:       "index pivot keys",
	kindTIDBlock:       "index TIDs",
	kindTIDOffset:      "index TIDs",
	kindTIDStep:        "index TIDs",
	kindPostingCount:   "index TIDs",
	kindPostingBlock:   "index TIDs",
	kindOtherItem:      "other page items",
	kindRecall:         "items seen before",
	kindRecallDistance: "items seen before",
	kindListCount:      "GIN list lengths",
	kindListBlock:      "GIN list starts",
	kindListStart:      "GIN list starts",
	kindListStep:       "GIN posting lists",
	kindListOffset:     "GIN posting lists",
	kindListDrop:       "GIN posting lists",
	kindBetweenLists:   "GIN posting tree pages",
	kindTerm:           "GIN pending keys",
	kindTermCode:       "GIN pending lists",
	kindTermNumber:     "GIN pending lists",
}

// String describes the groups of a kind below KindCount.
func (k Kind) String() string { return kindNames[k] }
