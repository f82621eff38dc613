package journaltext

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"

	"github.com/pgcinch/pgcinch/journal"
)

// Printer writes one line for each entry: by default, its value.
type Printer struct {
	// Numbers and Keys put the sequence number and the key first, each with a tab after it.
	Numbers, Keys bool
	// JSON writes objects instead, whose keys and values are in base64.
	JSON bool
	// Follow waits for more entries at the end.
	Follow bool
}

// Print writes entries up to the end, or until ctx is done. Those before a damage are written too.
func (p Printer) Print(ctx context.Context, dst io.Writer, r *journal.Reader) error {
	out := bufio.NewWriterSize(dst, 64<<10)
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) && p.Follow {
			if err = out.Flush(); err == nil {
				e, err = r.Follow(ctx)
			}
		}
		if err == nil {
			err = p.write(out, e)
		}
		if errors.Is(err, io.EOF) {
			return out.Flush()
		} else if err != nil {
			return cmp.Or(out.Flush(), err)
		}
	}
}

// write leaves it to out to keep the first error.
func (p Printer) write(out *bufio.Writer, e journal.Entry) error {
	if p.JSON {
		return json.NewEncoder(out).Encode(struct {
			Seq   uint64 `json:"seq"`
			Key   []byte `json:"key"`
			Value []byte `json:"value"`
		}{e.Seq, e.Key, e.Value})
	}
	if p.Numbers {
		_, _ = out.Write(append(strconv.AppendUint(out.AvailableBuffer(), e.Seq, 10), '\t'))
	}
	if p.Keys {
		_, _ = out.Write(e.Key)
		_ = out.WriteByte('\t')
	}
	_, _ = out.Write(e.Value)
	return out.WriteByte('\n')
}
