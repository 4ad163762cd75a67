package etcdstore

import (
	"time"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/cache"
)

// A packed record with a few fields takes about 100 bytes, and a packed row 130 more than its value.
const (
	recentRecordBytes, packedRecordBytes = 6 << 20, 32 << 20
	recentRowBytes, packedRowBytes       = 12 << 20, 64 << 20
)

// newRecordCache hands the rows that a record carries over to rows, when it has to pack the record.
func newRecordCache(keys keyspace, rows rowCache) *cache.Tiered[api.RecordRef, *Record] {
	return cache.NewTiered(cache.NewSized[api.RecordRef](recentRecordBytes, (*Record).footprint), packedRecordBytes, cache.Packing[api.RecordRef, *Record]{
		Key: keys.listing,
		Pack: func(record *Record) []byte {
			for _, field := range record.fields {
				if field.row != nil {
					rows.Put(record.At(field.Latest()), field.row)
				}
			}
			return record.pack()
		},
		Unpack: unpackRecord,
	})
}

// rowCache finds a row in the reference to it, if its record carried it, and else in memory.
type rowCache struct{ *cache.Tiered[rowID, *Row] }

func newRowCache(keys keyspace) rowCache {
	return rowCache{cache.NewTiered(cache.NewSized[rowID](recentRowBytes, (*Row).footprint), packedRowBytes, cache.Packing[rowID, *Row]{
		Key: func(id rowID) []byte {
			key := encoder(keys.row(id.record, id.seq))
			key.int(id.born)
			return key
		},
		Pack:   (*Row).encode,
		Unpack: func(_ rowID, data []byte) (*Row, error) { return decodeRow(data) },
	})}
}

func (c rowCache) Get(ref RowRef) (*Row, bool) {
	if ref.row != nil {
		return ref.row, true
	}
	return c.Tiered.Get(ref.rowID)
}

func (c rowCache) Put(ref RowRef, row *Row) { c.Tiered.Put(ref.rowID, row) }

// pack is the record's checkpoint, and then what a replica has learnt besides. It is never stored.
func (r *Record) pack() []byte {
	e := encoder(r.encode())
	e.int(r.anchor)
	e.int(int64(r.tailRows))
	e.int(int64(r.tailBytes))
	e.int(int64(r.doubt))
	for _, field := range r.fields {
		if e.bool(field.Held()); field.Held() {
			e.int(field.Claim.revision)
			e.int(field.Claim.ExpiresAt.UnixNano())
		}
	}
	return e
}

func unpackRecord(ref api.RecordRef, data []byte) (*Record, error) {
	d := newDecoder(data)
	r := d.checkpoint(ref)
	r.anchor, r.tailRows, r.tailBytes, r.doubt = d.int(), int(d.int()), int(d.int()), int(d.int())
	for _, field := range r.fields {
		if d.bool() {
			field.Claim.Held, field.Claim.revision, field.Claim.ExpiresAt = true, d.int(), time.Unix(0, d.int()).UTC()
		}
	}
	return r, d.finish()
}
