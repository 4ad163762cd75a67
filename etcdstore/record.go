package etcdstore

import (
	"slices"
	"strings"
	"time"

	"kslate.dev/kslate/api"
)

// Record is the fold of a record's log: all that a write needs to know. It never changes once built, so
// goroutines share it freely.
type Record struct {
	Ref     api.RecordRef
	Version int64 // the record_version, which outlives a deletion
	Exists  bool
	// DeletedAt is the record_version at which it was last deleted, or 0.
	DeletedAt int64

	fields    []*Field // sorted by name
	born      int64    // when row 1 was written
	seq       int64    // the number of the last row
	first     int64    // the first row since the last deletion
	lastWrite int64    // the last applied row

	anchor    int64 // the etcd revision of row seq, which guards and probes compare
	tailRows  int   // since the checkpoint
	tailBytes int
	// doubt is maxDoubt if the last read found rows from another replica, and falls with each that finds none.
	// While there is any, a write reads first, which costs less than losing.
	doubt int
}

// Field is the state of one field of a Record.
type Field struct {
	Name    string
	Counter int64 // the last version given out, which outlives a deletion
	Fence   int64 // the last fence given out, likewise
	Claim   *Claim

	firstVersion int64  // since the last deletion
	recent       page   // the last, which is not stored yet; empty if the field is unwritten
	row          *Row   // of the current version, if this replica wrote it: see Row.carried
	digest       uint64 // of its index entry, or 0 if it has none
}

// Claim is a claim that was not released. It has lapsed unless Held.
type Claim struct {
	Holder    api.Identity
	TokenHash string
	TTL       time.Duration
	Held      bool
	ExpiresAt time.Time

	revision int64         // of the lease key; 0 if this transaction is about to write it
	extend   time.Duration // the TTL that this transaction gives the lease key
}

const maxDoubt = 6

var unwritten = &Field{}

func emptyRecord(ref api.RecordRef) *Record { return &Record{Ref: ref, first: 1} }

func (r *Record) find(name string) (int, bool) {
	return slices.BinarySearchFunc(r.fields, name, func(f *Field, name string) int { return strings.Compare(f.Name, name) })
}

// Field is never nil: a field that the record never had is unwritten.
func (r *Record) Field(name string) *Field {
	if i, found := r.find(name); found {
		return r.fields[i]
	}
	return unwritten
}

// Fields lists, by name, every field that the record has or had.
func (r *Record) Fields() []*Field { return r.fields }

// HasHistory reports whether the record has any row, be it only a refusal.
func (r *Record) HasHistory() bool { return r.seq >= r.first }

// Version is the field's current version, or 0 if it is unwritten.
func (f *Field) Version() int64 { return f.recent.last.Version }

// FirstVersion is the oldest version that the field still has, or 0 if it is unwritten.
func (f *Field) FirstVersion() int64 { return f.firstVersion }

// Latest is the position of the current version, or the zero Position if the field is unwritten.
func (f *Field) Latest() Position {
	at := f.recent.last
	at.row = f.row
	return at
}

// Held reports whether someone holds the field's lease.
func (f *Field) Held() bool { return f.Claim != nil && f.Claim.Held }

func (r *Record) anyField(is func(*Field) bool) bool { return slices.ContainsFunc(r.fields, is) }

func (r *Record) clone() *Record {
	next := *r
	next.fields = slices.Clone(r.fields)
	return &next
}

// edit replaces a field with a copy that may be changed. The record must not be shared yet.
func (r *Record) edit(name string) *Field {
	i, found := r.find(name)
	if !found {
		r.fields = slices.Insert(r.fields, i, &Field{Name: name})
		return r.fields[i]
	}
	field := *r.fields[i]
	r.fields[i] = &field
	return &field
}

// fold adds the next row. The record must not be shared yet.
func (r *Record) fold(row *Row) {
	if r.seq == 0 {
		r.born = row.At.UnixNano()
	}
	size := row.Size()
	r.seq++
	r.tailRows++
	r.tailBytes += size
	switch {
	case row.kind == tombstoneRow:
		r.Exists, r.DeletedAt, r.first = false, r.Version, r.seq+1
		for i, field := range r.fields {
			r.fields[i] = &Field{Name: field.Name, Counter: field.Counter, Fence: field.Fence}
		}
	case row.kind == indexedRow:
		r.edit(row.Field).digest = row.Digest
	case row.applied():
		r.Exists, r.Version, r.lastWrite = true, row.RecordVersion, r.seq
		r.edit(row.Field).fold(row, Position{Version: row.Version, RecordVersion: row.RecordVersion, Size: size, seq: r.seq})
	}
}

func (f *Field) fold(row *Row, at Position) {
	if f.recent.count == 0 {
		f.firstVersion = at.Version
	} else if f.pageIsFull() {
		f.recent = page{}
	}
	f.recent, f.Counter, f.digest, f.Claim, f.row = f.recent.with(at), at.Version, row.Digest, nil, nil
	if row.Op == api.OpClaim {
		f.Fence = row.Fence
		f.Claim = &Claim{Holder: row.Author, TokenHash: row.TokenHash, TTL: row.TTL}
	}
}

func (f *Field) pageIsFull() bool { return f.recent.count > 0 && f.Counter%versionsPerPage == 0 }

func (r *Record) footprint() int {
	size := 336
	for _, field := range r.fields {
		size += 160 + cap(field.recent.steps)
		if field.row != nil {
			size += field.row.footprint()
		}
	}
	return size
}
