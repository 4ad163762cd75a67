package etcdstore

import (
	"kslate.dev/kslate/api"
)

// unit is jobs that touch each other's records. They are decided in sequence, and stand or fall together
// in a nested transaction, so that their lost race does not fail the rest of the batch.
type unit struct {
	batch    *batch
	jobs     []*Job
	slots    []slot
	receipts []*receipt
	guards   int // at most

	rows  []addedRow
	pages []addedPage
	acts  []api.AuditRow

	yielded bool    // to a writer on another replica that has waited longer
	ticket  *ticket // taken if the unit loses or yields

	// Most units are one write, and need no more room than this.
	firstJob  [1]*Job
	firstSlot [1]slot
	firstRow  [1]addedRow
}

func newUnit(b *batch) *unit {
	u := &unit{batch: b}
	u.jobs, u.slots, u.rows = u.firstJob[:0], u.firstSlot[:0], u.firstRow[:0]
	return u
}

// slot is one record of a unit.
type slot struct {
	ref     api.RecordRef
	base    *Record // as guessed or read, which the guard proves
	current *Record // with the jobs' changes
	leases  []string
}

type receipt struct {
	key      ReceiptKey
	value    []byte
	revision int64 // 0 if it was absent
	writer   *Job  // if this unit is about to store it
}

type addedRow struct {
	id       rowID
	row      *Row
	replaces int64 // the row of the value that it overwrites, if that may be in the cache
}

type addedPage struct {
	id   pageID
	page page
}

func (u *unit) slot(ref api.RecordRef) *slot {
	for i := range u.slots {
		if u.slots[i].ref == ref {
			return &u.slots[i]
		}
	}
	return nil
}

// extraGuards is how many guards the job would add, at most.
func (u *unit) extraGuards(job *Job) int {
	extra := job.Leases
	if job.ReceiptKey != "" {
		extra++
	}
	for ref := range job.records() {
		if u.slot(ref) == nil {
			extra++
		}
	}
	return extra
}

func (u *unit) add(job *Job) {
	u.guards += u.extraGuards(job)
	u.jobs = append(u.jobs, job)
	for ref := range job.records() {
		if u.slot(ref) == nil {
			u.slots = append(u.slots, slot{ref: ref})
		}
	}
	if job.receipt = nil; job.ReceiptKey == "" {
		return
	}
	for _, known := range u.receipts {
		if known.key == job.ReceiptKey {
			job.receipt = known
			return
		}
	}
	job.receipt = &receipt{key: job.ReceiptKey}
	u.receipts = append(u.receipts, job.receipt)
}

// decide runs the jobs. In a full store, those that would add to it are refused.
func (u *unit) decide(tx *Tx, full bool) {
	tx.unit = u
	for _, job := range u.jobs {
		tx.begin(job)
		job.Err = nil
		if job.Decide(tx); full && !job.Essential && len(u.rows) > tx.mark.rows {
			tx.Rollback()
			job.Err = errStoreFull()
		}
	}
}

// isWorthCaching leaves out the entries of a log that a get no longer shows, so that a burst cannot flush the cache.
func (u *unit) isWorthCaching(added addedRow) bool {
	row := added.row
	if !row.applied() || row.carried() {
		return false
	}
	return row.Op != api.OpAppend || row.Version+api.LogTailLength > u.slot(added.id.record).current.Field(row.Field).Counter
}

// settle remembers what the unit wrote at the revision.
func (u *unit) settle(s *Store, revision int64) {
	for _, added := range u.rows {
		// Only rows count: if refused jobs did, their retries would keep the store full.
		s.capacity.wrote(bytesPerRecord + len(added.row.Value) + len(added.row.Evidence) + len(added.row.Invocation))
		if added.replaces != 0 {
			s.rows.Remove(rowID{added.id.record, added.id.born, added.replaces})
		}
		if u.isWorthCaching(added) {
			s.rows.Put(RowRef{rowID: added.id}, added.row)
		}
	}
	for _, added := range u.pages {
		s.pages.Put(added.id, added.page)
	}
	for _, slot := range u.slots {
		if slot.current == slot.base {
			continue
		}
		// No job has been answered yet, so the new state is still this unit's to change.
		if slot.current.seq != slot.base.seq {
			slot.current.anchor = revision
		}
		for _, field := range slot.current.fields {
			if field.Held() && field.Claim.revision == 0 {
				field.Claim.revision = revision
			}
		}
		s.remember(slot.current)
	}
}
