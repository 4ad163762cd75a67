package etcdstore

import (
	"time"

	"kslate.dev/kslate/api"
)

// A checkpoint is written once the rows after the last one pass either bound. It only shortens cold
// reads, except after a deletion, when it carries the numbers that the purged rows no longer can.
const (
	maxTailRows  = 32
	maxTailBytes = 64 << 10
)

func (r *Record) needsCheckpoint() bool {
	return r.tailRows >= maxTailRows || r.tailBytes >= maxTailBytes
}

func (r *Record) encode() []byte {
	e := newEncoder(64 + 192*len(r.fields))
	e.int(r.Version)
	e.bool(r.Exists)
	e.int(r.DeletedAt)
	e.int(r.born)
	e.int(r.seq)
	e.int(r.first)
	e.int(r.lastWrite)
	e.int(int64(len(r.fields)))
	for _, field := range r.fields {
		putText(&e, field.Name)
		e.int(field.Counter)
		e.int(field.Fence)
		e.int(field.firstVersion)
		e.int(int64(field.digest))
		e.page(field.recent)
		if e.bool(field.Claim != nil); field.Claim != nil {
			putText(&e, field.Claim.Holder)
			putText(&e, field.Claim.TokenHash)
			e.int(int64(field.Claim.TTL / time.Second))
		}
	}
	return e
}

func decodeCheckpoint(ref api.RecordRef, data []byte) (*Record, error) {
	d := newDecoder(data)
	r := d.checkpoint(ref)
	return r, d.finish()
}

func (d *decoder) checkpoint(ref api.RecordRef) *Record {
	r := &Record{Ref: ref, Version: d.int(), Exists: d.bool(), DeletedAt: d.int(), born: d.int(), seq: d.int(), first: d.int(), lastWrite: d.int()}
	r.fields = make([]*Field, d.count())
	for i := range r.fields {
		field := &Field{Name: d.string(), Counter: d.int(), Fence: d.int(), firstVersion: d.int(), digest: uint64(d.int()), recent: d.page()}
		if field.recent.count > 0 && field.Version() != field.Counter {
			d.broken = true
		}
		if d.bool() {
			field.Claim = &Claim{Holder: api.Identity(d.string()), TokenHash: d.string(), TTL: time.Duration(d.int()) * time.Second}
		}
		r.fields[i] = field
	}
	return r
}
