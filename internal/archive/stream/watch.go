package stream

import "io"

// WatchedReader remembers a failure of its source.
type WatchedReader struct {
	Src io.Reader
	Err error
}

func (r *WatchedReader) Read(p []byte) (int, error) {
	if r.Err != nil {
		return 0, r.Err
	}
	n, err := r.Src.Read(p)
	if err != io.EOF { // a wrapped EOF is a failure
		r.Err = err
	}
	return n, err
}

// WatchedWriter remembers a failure of its destination.
type WatchedWriter struct {
	Dst io.Writer
	Err error
}

func (w *WatchedWriter) Write(p []byte) (n int, _ error) {
	n, w.Err = w.Dst.Write(p)
	return n, w.Err
}
