// Package table codes a batch of PostgreSQL rows by columns: DataRow messages,
// or the data of a COPY in text, CSV or binary format.
//
// It needs no description of the rows. Whatever does not fit the shape that it
// finds is kept as it is, so any bytes round-trip. docs/formats/link-protocol.md has the format.
package table

import (
	"encoding/binary"
	"math"

	"github.com/pgcinch/pgcinch/internal/compress/column"
)

var be = binary.BigEndian

// A shape is how cells make a row. The values reach the link.
type shape uint8

const (
	dataRows shape = iota // tuples, each after a message header
	tuples                // a count, then each cell after its length
	text                  // delimited, with \N for null
	csv                   // delimited, with nothing for null
	shapeCount
)

// dialect is what all regular rows of a table have in common.
type dialect struct {
	shape     shape
	columns   int
	delimiter byte
	crlf      bool
}

func (d dialect) null() string {
	if d.shape == text {
		return `\N`
	}
	return ""
}

const (
	// maxColumns is PostgreSQL's limit for a result.
	maxColumns = 1664
	// minRows is the count below which columns do not pay for their plans.
	minRows = 16

	messageHeader = 5
	nullLength    = math.MaxUint32
)

// null stands for a cell that has no value.
func null() column.Span { return column.SpanOf(math.MaxInt32, 0) }

// The classes of a cell.
const (
	typedCell = iota
	nullCell
	plainCell
)
