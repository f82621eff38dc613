package manifest

import "encoding/binary"

// writer appends numbers as varints, and text after its length.
type writer []byte

func (w *writer) number(n uint64) { *w = binary.AppendUvarint(*w, n) }

func (w *writer) text(s string) {
	w.number(uint64(len(s)))
	*w = append(*w, s...)
}

func (w *writer) ref(r Ref) {
	if w.number(uint64(r.Length)); r.Length > 0 {
		w.number(uint64(r.Run))
		w.number(uint64(r.Number))
		w.number(uint64(r.Offset))
	}
}

func (w *writer) part(p Part) {
	w.ref(p.Ref)
	*w = append(*w, p.Hash[:]...)
}

func (w *writer) chunk(c Chunk) {
	*w = append(*w, c.Hash[:]...)
	w.number(uint64(len(c.Links)))
	for _, link := range c.Links {
		w.ref(link.Ref)
		w.number(uint64(link.Pages))
	}
	w.ref(c.PageHashes)
}

// EncodeMap encodes the chunks of a long file.
func EncodeMap(chunks []Chunk) []byte {
	var w writer
	for _, c := range chunks {
		w.chunk(c)
	}
	return w
}

// EncodeFiles encodes a part of the table.
func EncodeFiles(files []*File) []byte {
	var w writer
	for _, f := range files {
		w.text(f.Path)
		w.number(uint64(f.Kind))
		w.number(uint64(f.Size))
		if f.HasMap() {
			w.part(f.Map)
		} else {
			w = append(w, EncodeMap(f.Chunks)...)
		}
	}
	return w
}

// Encode returns the bytes of a Root.
func (r *Root) Encode() []byte {
	var w writer
	w.text(r.Label)
	w.text(r.Control)
	w.text(r.DataDir)
	if r.GroupAccess {
		w.number(1)
	} else {
		w.number(0)
	}
	w.number(uint64(len(r.Tablespaces)))
	for _, t := range r.Tablespaces {
		w.number(uint64(t.OID))
		w.text(t.Location)
	}
	w.part(r.Table)
	return w
}

// EncodeTable encodes the list of a table's parts.
func EncodeTable(parts []Part) []byte {
	var w writer
	for _, p := range parts {
		w.part(p)
	}
	return w
}

// Append adds p to the end of a bundle's list.
func (p Progress) Append(list []byte) []byte {
	w := writer(list)
	w.text(p.Path)
	w.number(uint64(p.Index))
	w.chunk(p.Chunk)
	return w
}
