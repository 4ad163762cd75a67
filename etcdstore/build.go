package etcdstore

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"kslate.dev/kslate/api"
)

// txnBuilder turns decided units into etcd operations.
type txnBuilder struct {
	store           *Store
	ctx             context.Context
	journals        map[string]*encoder // by class
	checkpointBytes int
	err             error

	// Of the unit at hand.
	guards []*pb.Compare
	ops    []*pb.RequestOp
}

// Checkpoints can wait for a later write, so they may take only this much of a transaction.
const maxCheckpointBytes = 256 << 10

// build leaves the unit's guards and operations in the builder.
func (b *txnBuilder) build(u *unit) {
	keys := b.store.keys
	b.guards, b.ops = b.guards[:0], b.ops[:0]
	for _, added := range u.rows {
		b.put(keys.row(added.id.record, added.id.seq), added.row.encode())
	}
	for _, added := range u.pages {
		b.put(keys.page(added.id), added.page.encode())
	}
	for _, act := range u.acts {
		b.ops = append(b.ops, b.store.putAudit(act))
	}
	for i := range u.slots {
		slot := &u.slots[i]
		b.guards = append(b.guards, keys.stillLast(slot.base))
		for _, field := range slot.leases {
			b.guards = append(b.guards, keys.stillHeld(slot.ref, slot.base.Field(field)))
		}
		if slot.current != slot.base {
			b.changeFields(slot.base, slot.current)
		}
		if slot.current.seq != slot.base.seq {
			b.changeRecord(slot.base, slot.current)
		}
	}
	for _, receipt := range u.receipts {
		key := keys.receipt(receipt.key)
		b.guards = append(b.guards, unchanged(key, receipt.revision))
		if receipt.writer != nil {
			b.putLeased(key, receipt.value, receiptTerm)
		}
	}
	for _, held := range u.tickets() {
		b.ops = append(b.ops, opDelete(held.key))
	}
}

// stillLast holds if the record's last row is in place and none follows it. One compare covers both
// keys: a following row would have a later revision, and an empty range counts as revision 0.
func (k keyspace) stillLast(record *Record) *pb.Compare {
	guard := unchanged(k.row(record.Ref, record.seq), record.anchor)
	guard.RangeEnd = k.row(record.Ref, record.seq+2)
	return guard
}

// stillHeld holds if a held lease has neither lapsed nor been renewed.
func (k keyspace) stillHeld(record api.RecordRef, lease *Field) *pb.Compare {
	return unchanged(k.lease(record, lease.Name), lease.Claim.revision)
}

// changeFields keeps index entries and lease keys in step with the fields.
func (b *txnBuilder) changeFields(before, after *Record) {
	keys, ref := b.store.keys, after.Ref
	for _, field := range after.fields {
		old := before.Field(field.Name)
		if old.digest != field.digest {
			if old.digest != 0 {
				b.ops = append(b.ops, opDelete(keys.index(ref, field.Name, old.digest)))
			}
			if field.digest != 0 {
				b.put(keys.index(ref, field.Name, field.digest), nil)
			}
		}
		if field.Held() && field.Claim.revision == 0 {
			expiry := newEncoder(10)
			expiry.int(field.Claim.ExpiresAt.UnixNano())
			b.putLeased(keys.lease(ref, field.Name), expiry, claimTerm(field.Claim.extend))
		} else if old.Held() && !field.Held() {
			b.ops = append(b.ops, opDelete(keys.lease(ref, field.Name)))
		}
	}
}

// changeRecord writes what follows from new rows: the listing, the checkpoint and the journal.
func (b *txnBuilder) changeRecord(before, after *Record) {
	keys, ref := b.store.keys, after.Ref
	deleted := after.first != before.first
	if after.Exists && !before.Exists {
		b.put(keys.listing(ref), nil)
		if before.seq > 0 {
			b.ops = append(b.ops, opDelete(keys.grave(ref)))
		}
	} else if !after.Exists {
		b.put(keys.grave(ref), nil)
		if before.Exists {
			b.ops = append(b.ops, opDelete(keys.listing(ref)))
		}
	}
	if deleted {
		b.put(keys.purge(ref), encodeTombstone(after.first-1))
	}
	if deleted || after.needsCheckpoint() && b.checkpointBytes < maxCheckpointBytes {
		after.tailRows, after.tailBytes = 0, 0
		checkpoint := after.encode()
		b.checkpointBytes += len(checkpoint)
		b.put(keys.row(ref, 0), checkpoint)
	}
	journal := b.journals[ref.Class]
	if journal == nil {
		journal = new(newEncoder(256))
		b.journals[ref.Class] = journal
	}
	// After a deletion the run is empty, and only wakes those who wait.
	first := max(before.seq+1, after.first)
	journal.run(run{record: ref, first: first, count: after.seq - first + 1})
}

func (b *txnBuilder) put(key, value []byte) { b.ops = append(b.ops, opPut(key, value)) }

func (b *txnBuilder) putLeased(key, value []byte, term leaseTerm) {
	b.ops = append(b.ops, b.leased(key, value, term))
}

func (b *txnBuilder) leased(key, value []byte, term leaseTerm) *pb.RequestOp {
	var lease int64
	if b.err == nil {
		lease, b.err = b.store.lease(b.ctx, term)
	}
	return opPutLeased(key, value, lease)
}
