package remote

import (
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pgcinch/pgcinch/internal/storage"
	st "github.com/pgcinch/pgcinch/internal/storage/storagetest"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestWatchdog(t *testing.T) {
	for name, c := range map[string]struct {
		bytes       int
		every, idle time.Duration
		expires     bool
	}{
		"one byte every 10 s":        {bytes: 1, every: 10 * time.Second, expires: true},
		"500 bytes a second":         {bytes: 500, every: time.Second, expires: true},
		"bursts between silences":    {bytes: 1 << 20, every: 16 * time.Second, expires: true},
		"1.2 kB a second":            {bytes: 1200, every: time.Second},
		"TLS records at 1.2 kB/s":    {bytes: 16 << 10, every: 14 * time.Second},
		"a reader who takes a break": {bytes: 16 << 10, every: time.Second, idle: time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			var expired atomic.Bool
			w := NewWatchdog(0, func() { expired.Store(true) })
			for waited := time.Duration(0); waited < time.Minute; waited += c.every {
				w.Wait(func() { time.Sleep(c.every) })
				w.Moved(c.bytes)
				time.Sleep(c.idle)
			}
			if expired.Load() != c.expires {
				t.Errorf("%s: expired is %v", name, expired.Load())
			}
		})
	}
}

func TestOnlyRealProgressRenewsTheTimeForRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, content := newMemory(0), st.Noise(20<<20)
		cutAfter := func(bytes int64) storage.Store {
			return client{memory: m, body: func(r io.Reader) io.Reader { return io.LimitReader(r, bytes) }}.open()
		}
		pgtest.Must(t, storage.Put(t.Context(), cutAfter(0), "a", content))
		start := time.Now()
		st.WantContent(t, cutAfter(minProgress), "a", content)
		wantWithin(t, "a download with many cuts", start, 2*DefaultRetryFor, time.Hour)

		start = time.Now()
		_, err := st.ReadAll(cutAfter(1).Get(t.Context(), "a"))
		st.WantErr(t, err, storage.ErrUnreachable)
		wantWithin(t, "giving up", start, DefaultRetryFor, DefaultRetryFor)
	})
}

func TestALargeObjectIsCheckedAtItsEnd(t *testing.T) {
	m, content := newMemory(0), strings.Repeat("a", maxCheckedFirst+1)
	s := client{memory: m}.open()
	pgtest.Must(t, storage.Put(t.Context(), s, "a", content))
	m.objects["a"] = memoryObject{content: "b" + content[1:], crc: m.objects["a"].crc}
	object, err := s.Get(t.Context(), "a")
	pgtest.Must(t, err)
	defer object.Close()
	_, err = io.ReadFull(object, make([]byte, len(content)))
	st.WantErr(t, err, errChecksum)
}

func TestADownloadNeverJoinsTwoObjects(t *testing.T) {
	for phrase, change := range map[string]func(*memory){
		"removed":  func(m *memory) { delete(m.objects, "a") },
		"replaced": func(m *memory) { m.objects["a"] = memoryObject{content: "4321", crc: "other"} },
	} {
		m := newMemory(0)
		s := client{memory: m, body: func(r io.Reader) io.Reader { return io.LimitReader(r, 1) }}.open()
		pgtest.Must(t, storage.Put(t.Context(), s, "a", "1234"))
		object, err := s.GetRange(t.Context(), "a", 1, 3)
		change(m)
		_, err = st.ReadAll(object, err)
		st.WantFault(t, err, phrase+" while it was read")
	}
}
