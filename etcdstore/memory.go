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
	// Rows that may be too large to pack have room of their own, where they cannot push the small ones out.
	unpackableRowBytes = 32 << 20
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
type rowCache struct {
	packable   *cache.Tiered[rowID, *Row]
	unpackable *cache.Sized[rowID, *Row]
}

func newRowCache(keys keyspace) rowCache {
	packable := cache.NewTiered(cache.NewSized[rowID](recentRowBytes, (*Row).footprint), packedRowBytes, cache.Packing[rowID, *Row]{
		Key: func(id rowID) []byte {
			key := encoder(keys.row(id.record, id.seq))
			key.int(id.born)
			return key
		},
		Pack:   (*Row).encode,
		Unpack: func(_ rowID, data []byte) (*Row, error) { return decodeRow(data) },
	})
	return rowCache{packable, cache.NewSized[rowID](unpackableRowBytes, (*Row).footprint)}
}

func (c rowCache) Get(ref RowRef) (*Row, bool) {
	if ref.row != nil {
		return ref.row, true
	} else if row, ok := c.packable.Get(ref.rowID); ok {
		return row, true
	}
	return c.unpackable.Get(ref.rowID)
}

func (c rowCache) Put(ref RowRef, row *Row) {
	if row.footprint() < cache.PackLimit {
		c.packable.Put(ref.rowID, row)
	} else {
		c.unpackable.Put(ref.rowID, row)
	}
}

func (c rowCache) Remove(id rowID) {
	c.packable.Remove(id)
	c.unpackable.Remove(id)
}

func (c rowCache) Clear() {
	c.packable.Clear()
	c.unpackable.Clear()
}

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
