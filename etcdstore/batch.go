package etcdstore

import (
	"errors"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"kslate.dev/kslate/api"
)

// batch is the units that share one etcd transaction.
type batch struct {
	store       *Store
	catalog     *Catalog
	units       []*unit
	jobs, bytes int
	exclusive   bool
}

func (b *batch) hasRoom(job *Job) bool {
	return b.jobs == 0 || b.jobs < maxBatchJobs && b.bytes+job.size() <= maxBatchBytes && !b.exclusive && !job.alone
}

// run answers the jobs that it can, and returns those that must run again.
func (b *batch) run() (again []*Job) {
	err := b.prepare()
	if err == nil {
		if again, err = b.commit(); err == nil {
			return again
		}
	}
	for _, u := range b.units {
		for _, job := range u.jobs {
			switch {
			case errors.Is(err, errOversized) && b.jobs > 1:
				job.alone = true
				again = append(again, job)
			case errors.Is(err, errOversized):
				job.finish(api.Errorf(api.TooLarge, "%v; send less, or raise etcd's limits to their defaults", err))
			case errors.Is(err, ErrRestart):
				again = append(again, job) // take answers it if the catalog has moved
			default:
				job.finish(err)
			}
		}
	}
	return again
}

// prepare gives each unit its records: from memory if that is likely to be right, else from etcd.
func (b *batch) prepare() error {
	s := b.store
	var refs []api.RecordRef
	var slots []*slot
	var receipts []*receipt
	gets := []*pb.RangeRequest{getPrefix(s.keys.turn(""))}
	for _, u := range b.units {
		lost := u.losses() > 0
		for i := range u.slots {
			slot := &u.slots[i]
			if guess, known := s.records.Get(slot.ref); known && !lost && guess.doubt == 0 {
				slot.base, slot.current = guess, guess
			} else {
				refs, slots = append(refs, slot.ref), append(slots, slot)
			}
		}
		for _, receipt := range u.receipts {
			if lost { // else guess that it is absent, as it is for all but retries
				gets, receipts = append(gets, getKey(s.keys.receipt(receipt.key))), append(receipts, receipt)
			}
		}
	}
	// During an outage the read fails first, so the caller hears "not applied" rather than "unknown".
	if len(refs) == 0 && len(receipts) == 0 && !s.troubled.Load() && s.turns.empty() {
		return nil
	}
	records, ranges, err := s.Snapshot(s.ctx, b.catalog).load(refs, gets)
	if err != nil {
		return err
	}
	for i, slot := range slots {
		slot.base, slot.current = records[i], records[i]
	}
	s.turns.update(ranges[0].Kvs)
	for i, receipt := range receipts {
		for _, kv := range ranges[1+i].Kvs {
			receipt.value, receipt.revision = kv.Value, kv.ModRevision
		}
	}
	return nil
}

func (b *batch) commit() (again []*Job, err error) {
	s := b.store
	tx, full := &Tx{now: s.stamp()}, s.capacity.full()
	builder := &txnBuilder{store: s, ctx: s.ctx, journals: map[string]*encoder{}}
	var sent []bundle
	bundling := s.committer.lostRaces.holds()
	for _, u := range b.units {
		if u.yielded = s.turns.mustYield(u); u.yielded {
			if queue := builder.takeTicket(u); queue != nil {
				sent = append(sent, bundle{txn: &pb.TxnRequest{Success: queue}, units: []*unit{u}})
			} else {
				again = append(again, u.jobs...)
			}
			continue
		}
		u.decide(tx, full)
		builder.build(u)
		lost := u.losses() > 0
		open := bundling && !lost && len(builder.ops) <= maxFlatOps
		if !open || len(sent) == 0 || !sent[len(sent)-1].hasRoom(builder) {
			sent = append(sent, bundle{txn: new(pb.TxnRequest), open: open})
		}
		last := &sent[len(sent)-1]
		last.add(u, builder)
		if lost {
			last.txn.Failure = builder.takeTicket(u)
		}
	}
	if builder.err != nil {
		return nil, builder.err
	} else if len(sent) == 0 {
		sleep(s.ctx, turnPollInterval)
		return again, nil
	}

	ops := make([]*pb.RequestOp, len(sent), len(sent)+2)
	for i := range sent {
		ops[i] = opTxn(sent[i].txn)
	}
	var witness []byte
	for class, entry := range builder.journals {
		witness = s.keys.journal(class, stampKey(tx.now, s.replica))
		ops = append(ops, opPut(witness, *entry))
	}
	ops = append(ops, opGet(getPrefix(s.keys.turn(""))))
	txn := &pb.TxnRequest{Compare: []*pb.Compare{s.guard(b.catalog)}, Success: nest(ops, 2*fanOut)}
	response, err := s.update(s.ctx, txn, b.jobs, witness)
	if err != nil {
		return nil, err
	} else if !response.Succeeded {
		return nil, s.replace(s.ctx, b.catalog)
	}

	results, revision := unnest(response.Responses, len(ops)), response.Header.Revision
	s.turns.update(results[len(ops)-1].GetResponseRange().Kvs)
	for i := range sent {
		for _, u := range sent[i].units {
			if u.yielded || !results[i].GetResponseTxn().Succeeded {
				u.lose(revision)
				again = append(again, u.jobs...)
				continue
			}
			u.settle(s, revision)
			for _, job := range u.jobs {
				job.finish(nil)
			}
		}
	}
	return again, nil
}

// bundle is units that share one nested transaction. That spares etcd an eighth of its work, but one unit's lost
// race sends them all round again, so units are bundled only while races are rare.
type bundle struct {
	txn   *pb.TxnRequest
	units []*unit
	open  bool
}

func (b *bundle) hasRoom(built *txnBuilder) bool {
	return b.open && len(b.txn.Compare)+len(built.guards) <= maxFlatOps && len(b.txn.Success)+len(built.ops) <= maxFlatOps
}

func (b *bundle) add(u *unit, built *txnBuilder) {
	b.units = append(b.units, u)
	b.txn.Compare = append(b.txn.Compare, built.guards...)
	b.txn.Success = append(b.txn.Success, nest(built.ops, maxFlatOps)...)
}

// losses is how many races the unit's most unlucky job has lost.
func (u *unit) losses() int {
	return slices.MaxFunc(u.jobs, func(a, b *Job) int { return a.losses - b.losses }).losses
}

func (u *unit) lose(revision int64) {
	s := u.batch.store
	s.metrics.conflicts.Inc()
	s.committer.lostRaces.disturb()
	if u.ticket != nil {
		u.ticket.revision = revision
	}
	for _, job := range u.jobs {
		job.losses++
		if u.ticket != nil {
			job.ticket = u.ticket
		}
	}
}
