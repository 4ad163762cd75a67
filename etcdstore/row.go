package etcdstore

import (
	"time"

	"kslate.dev/kslate/api"
)

// Row is one entry of a record's log. It never changes once written.
type Row struct {
	api.HistoryRow

	// Digest is the value's place in its field's index, or 0 if the field has none.
	Digest uint64
	// TokenHash and TTL belong to a claim.
	TokenHash string
	TTL       time.Duration
	// Guard is the lease field whose Fence the row carries, if that is not its own field.
	Guard string
	// Request tells a retry of this write from any other, if the write left no receipt.
	Request string

	kind rowKind
}

type rowKind int64

const (
	historyRow   rowKind = iota
	tombstoneRow         // the record was deleted, or expired
	indexedRow           // Field's existing value was given a Digest
)

// rowID tells a row from the one with the same number in an earlier, forgotten record of that name.
type rowID struct {
	record    api.RecordRef
	born, seq int64
}

func (r *Row) applied() bool { return r.kind == historyRow && r.Outcome == api.Applied }

// carried reports whether the record that writes the row holds on to it while it is its field's latest, so that
// neither a set nor a get has to visit the cache of rows. A log's entries are read many at a time, so those go to the
// cache. So do all rows that are loaded, or a request for many cold records would hold all of their values.
func (r *Row) carried() bool {
	return r.applied() && r.Op != api.OpAppend && r.footprint() <= smallRowBytes
}

// Size is no less than what the row takes as JSON, in any of the shapes that replies give it.
func (r *Row) Size() int {
	size := 352 + 2*len(r.Field) + len(r.Value) + len(r.Invocation) + quotedSize(r.Evidence) + quotedSize(string(r.Author))
	if r.Op == api.OpAppend { // a get repeats these of a log's newest entry
		size += quotedSize(r.Evidence) + quotedSize(string(r.Author))
	}
	for premise := range r.BasedOn {
		size += 2*len(premise) + 28 // in based_on, and in outdated
	}
	if r.TookOver != nil {
		size += quotedSize(string(r.TookOver.Holder))
	}
	return size
}

func quotedSize(text string) int {
	size := len(text)
	for i := range len(text) {
		if c := text[i]; c < ' ' {
			size += len(`\u0000`) - 1
		} else if c == '"' || c == '\\' {
			size++
		}
	}
	return size
}

// footprint goes by capacity, because JSON that was compacted keeps the memory of its white space.
func (r *Row) footprint() int {
	return 512 + cap(r.Value) + cap(r.Invocation) + len(r.Evidence) + 128*len(r.BasedOn)
}

func (r *Row) encode() []byte {
	e := newEncoder(112 + len(r.Field) + len(r.Author) + len(r.Value) + len(r.Evidence) + len(r.Invocation))
	e.int(int64(r.kind))
	e.int(r.At.UnixNano())
	putText(&e, r.Field)
	putText(&e, r.Op)
	putText(&e, r.Outcome)
	putText(&e, r.Author)
	putText(&e, r.Strength)
	e.int(r.ClassVersion)
	e.int(r.Version)
	e.int(r.RecordVersion)
	putText(&e, r.Value)
	putText(&e, r.Evidence)
	putText(&e, r.Invocation)
	e.int(int64(len(r.BasedOn)))
	for premise, version := range r.BasedOn {
		putText(&e, premise)
		e.int(version)
	}
	e.bool(r.Truncated)
	e.int(int64(r.Digest))
	e.int(r.Fence)
	putText(&e, r.Guard)
	putText(&e, r.Request)
	putText(&e, r.TokenHash)
	e.int(int64(r.TTL / time.Second))
	if e.bool(r.TookOver != nil); r.TookOver != nil {
		putText(&e, r.TookOver.Holder)
		e.int(r.TookOver.Fence)
	}
	return e
}

func decodeRow(data []byte) (*Row, error) {
	d := newDecoder(data)
	r := &Row{kind: rowKind(d.int())}
	r.At = time.Unix(0, d.int()).UTC()
	r.Field = d.string()
	r.Op = api.Op(d.string())
	r.Outcome = api.Code(d.string())
	r.Author = api.Identity(d.string())
	r.Strength = api.Strength(d.string())
	r.ClassVersion = d.int()
	r.Version = d.int()
	r.RecordVersion = d.int()
	r.Value = d.bytes()
	r.Evidence = d.string()
	r.Invocation = d.bytes()
	if premises := d.count(); premises > 0 {
		r.BasedOn = make(map[string]int64, premises)
		for range premises {
			premise := d.string()
			r.BasedOn[premise] = d.int()
		}
	}
	r.Truncated = d.bool()
	r.Digest = uint64(d.int())
	r.Fence = d.int()
	r.Guard = d.string()
	r.Request = d.string()
	r.TokenHash = d.string()
	r.TTL = time.Duration(d.int()) * time.Second
	if d.bool() {
		r.TookOver = &api.Takeover{Holder: api.Identity(d.string()), Fence: d.int()}
	}
	return r, d.finish()
}
