package etcdstore

import (
	"slices"
	"time"

	"kslate.dev/kslate/api"
)

// Tx is a job's view of the records that it named, as left by the jobs before it in the same transaction.
// What a job does through it happens atomically, and only if all that it saw was true.
type Tx struct {
	now  time.Time
	unit *unit
	job  *Job
	mark savepoint
}

// savepoint is where the unit stood before the job.
type savepoint struct {
	rows, pages, acts int
	states            []*Record // of the job's Writes
}

func (tx *Tx) begin(job *Job) {
	u := tx.unit
	tx.job = job
	tx.mark = savepoint{rows: len(u.rows), pages: len(u.pages), acts: len(u.acts), states: tx.mark.states[:0]}
	for _, ref := range job.Writes {
		tx.mark.states = append(tx.mark.states, u.slot(ref).current)
	}
}

// Rollback undoes all that the job has done so far.
func (tx *Tx) Rollback() {
	u := tx.unit
	u.rows, u.pages, u.acts = u.rows[:tx.mark.rows], u.pages[:tx.mark.pages], u.acts[:tx.mark.acts]
	for i, ref := range tx.job.Writes {
		u.slot(ref).current = tx.mark.states[i]
	}
	if receipt := tx.job.receipt; receipt != nil && receipt.writer == tx.job {
		receipt.value, receipt.writer = nil, nil
	}
}

// Now is the time of the transaction.
func (tx *Tx) Now() time.Time { return tx.now }

// Record returns one of the job's records. To judge by one of its leases, call Lease.
func (tx *Tx) Record(ref api.RecordRef) *Record { return tx.unit.slot(ref).current }

// Lease returns the state of a lease field, and makes the job depend on a held lease not having lapsed.
func (tx *Tx) Lease(ref api.FieldRef) *Field {
	slot := tx.unit.slot(ref.Record)
	if slot.base.Field(ref.Field).Held() && !slices.Contains(slot.leases, ref.Field) {
		slot.leases = append(slot.leases, ref.Field)
	}
	return slot.current.Field(ref.Field)
}

// NextFence is above every fence that the field has had, even in a record that is long forgotten.
func (tx *Tx) NextFence(ref api.FieldRef) int64 {
	return max(tx.Record(ref.Record).Field(ref.Field).Fence, tx.job.Catalog.meta.FenceFloor) + 1
}

// Append adds a row to a record that the job writes, and takes it over. It sets the row's time and, if the row
// is an applied write, its versions. An applied claim starts its lease.
func (tx *Tx) Append(ref api.RecordRef, row *Row) {
	u := tx.unit
	slot := u.slot(ref)
	record := slot.current.clone()
	row.At = tx.now
	added := addedRow{row: row}
	if field := record.Field(row.Field); row.applied() {
		row.Version, row.RecordVersion = field.Counter+1, record.Version+1
		if field.pageIsFull() {
			u.pages = append(u.pages, addedPage{record.pageID(row.Field, pageOf(field.Counter)), field.recent})
		}
		if row.Op != api.OpAppend && field.row == nil {
			added.replaces = field.Latest().seq
		}
	}
	record.fold(row)
	if row.carried() {
		record.Field(row.Field).row = row
	}
	added.id = rowID{ref, record.born, record.seq}
	u.rows = append(u.rows, added)
	slot.current = record
	if row.applied() && row.Op == api.OpClaim {
		tx.Renew(api.FieldRef{Record: ref, Field: row.Field}, row.TTL)
	}
}

// Renew restarts a held lease. It leaves no row.
func (tx *Tx) Renew(ref api.FieldRef, ttl time.Duration) {
	slot := tx.unit.slot(ref.Record)
	slot.current = slot.current.clone()
	field := slot.current.edit(ref.Field)
	claim := *field.Claim
	claim.Held, claim.ExpiresAt, claim.revision, claim.extend = true, tx.Now().Add(ttl), 0, ttl
	field.Claim = &claim
}

// Delete hides a record and its history at once, and leaves their purge to the sweeper.
func (tx *Tx) Delete(ref api.RecordRef) { tx.Append(ref, &Row{kind: tombstoneRow}) }

// Audit records an admin act.
func (tx *Tx) Audit(act api.AuditRow) { tx.unit.acts = append(tx.unit.acts, act) }

// Receipt is what an earlier job kept under this job's ReceiptKey, or nil.
func (tx *Tx) Receipt() []byte {
	if tx.job.receipt == nil {
		return nil
	}
	return tx.job.receipt.value
}

// KeepReceipt stores a value under the job's ReceiptKey for at least an hour.
func (tx *Tx) KeepReceipt(value []byte) { tx.job.receipt.value, tx.job.receipt.writer = value, tx.job }
