package etcdstore

import (
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"kslate.dev/kslate/api"
)

const (
	// A cold read asks for this many rows along with the checkpoint, which settles a young record at once.
	coldRows = 4
	// A guess that is behind asks for this many. They may be large, and in vain if the checkpoint is further on.
	catchUpRows = 16
	// unknownAnchor marks a state that came from a checkpoint, until a probe finds its last row's revision.
	unknownAnchor = -1
)

// load brings all the records up to date together, so the round trips are those of the slowest. The extra
// gets ride along with the first.
func (sn *Snapshot) load(refs []api.RecordRef, extra []*pb.RangeRequest) ([]*Record, []*pb.RangeResponse, error) {
	loaders := make([]loader, len(refs))
	for i, ref := range refs {
		loaders[i] = sn.store.newLoader(ref)
	}
	var extraRanges []*pb.RangeResponse
	for pending := true; pending; extra = nil {
		gets := append(make([]*pb.RangeRequest, 0, len(extra)+len(refs)), extra...)
		for i := range loaders {
			gets = loaders[i].ask(gets)
		}
		ranges, err := sn.read(gets...)
		if err != nil {
			return nil, nil, err
		}
		extraRanges, ranges = append(extraRanges, ranges[:len(extra)]...), ranges[len(extra):]
		pending = false
		for i := range loaders {
			if ranges, err = loaders[i].learn(ranges); err != nil {
				return nil, nil, err
			}
			pending = pending || loaders[i].wants != 0
		}
	}
	records := make([]*Record, len(refs))
	for i := range loaders {
		records[i] = loaders[i].finish()
	}
	return records, extraRanges, nil
}

// loader turns a guess at a record into its state at a snapshot. A right guess costs one probe of etcd's
// index; a wrong one costs the rows since, or the checkpoint and the rows since that.
type loader struct {
	store  *Store
	guess  *Record // nil if the record is cold
	record *Record
	wants  want  // in the next round
	window int64 // how many rows the last round asked for
	leases *pb.RangeResponse
}

type want uint8

const (
	wantProbe want = 1 << iota
	wantCheckpoint
	wantRows
	wantLeases
)

func (s *Store) newLoader(ref api.RecordRef) loader {
	guess, _ := s.records.Get(ref)
	switch {
	case guess == nil:
		return loader{store: s, record: emptyRecord(ref), wants: wantRows}
	case guess.doubt == maxDoubt:
		return loader{store: s, guess: guess, record: guess, wants: wantProbe | wantCheckpoint | wantRows}
	}
	return loader{store: s, guess: guess, record: guess, wants: wantProbe}
}

func (l *loader) nextWindow() int64 {
	switch {
	case l.record.seq == 0:
		return coldRows
	case l.record.anchor == unknownAnchor:
		return maxTailRows
	}
	return catchUpRows
}

func (l *loader) needsLeases() bool {
	return l.leases == nil && l.record.anyField(func(f *Field) bool { return f.Claim != nil })
}

func (l *loader) ask(gets []*pb.RangeRequest) []*pb.RangeRequest {
	keys, ref, seq := l.store.keys, l.record.Ref, l.record.seq
	if l.needsLeases() {
		l.wants |= wantLeases
		gets = append(gets, getPrefix(keys.lease(ref, "")))
	}
	if l.wants&wantProbe != 0 {
		gets = append(gets, keysOnly(getRange(keys.row(ref, seq), keys.row(ref, seq+2))))
	}
	if l.wants&wantCheckpoint != 0 {
		gets = append(gets, &pb.RangeRequest{Key: keys.row(ref, 0), MinModRevision: l.record.anchor + 1})
	}
	if l.wants&wantRows != 0 {
		from := seq + 1
		if seq == 0 {
			from = 0 // the checkpoint too
		}
		l.window = l.nextWindow()
		gets = append(gets, getRange(keys.row(ref, from), keys.row(ref, seq+1+l.window)))
	}
	return gets
}

// learn takes the answers to ask from the front of ranges, and returns the rest.
func (l *loader) learn(ranges []*pb.RangeResponse) ([]*pb.RangeResponse, error) {
	asked := l.wants
	answer := func(to want) (found *pb.RangeResponse) {
		if asked&to != 0 {
			found, ranges = ranges[0], ranges[1:]
		}
		return found
	}
	if leases := answer(wantLeases); leases != nil {
		l.leases = leases
	}
	probe, checkpoint, rows := answer(wantProbe).GetKvs(), answer(wantCheckpoint).GetKvs(), answer(wantRows).GetKvs()
	if len(rows) > 0 && seqOf(rows[0].Key) == 0 {
		checkpoint, rows = rows[:1], rows[1:]
	}

	l.wants = 0
	var err error
	switch {
	case asked&wantProbe != 0 && !l.anchored(probe):
		if l.record.anchor == unknownAnchor {
			return nil, l.store.damaged(l.store.keys.row(l.record.Ref, l.record.seq), errors.New("the checkpoint's row is missing"))
		}
		l.record, l.wants = emptyRecord(l.record.Ref), wantRows
	case asked&wantRows != 0:
		err = l.advance(checkpoint, rows)
	case len(probe) > 1:
		l.wants = wantCheckpoint | wantRows
	}
	if l.needsLeases() {
		l.wants |= wantLeases
	}
	return ranges, err
}

// anchored reports whether the record's last row is still there. Purges go oldest first, so then all that
// followed it are there too.
func (l *loader) anchored(probe []*mvccpb.KeyValue) bool {
	if len(probe) == 0 || seqOf(probe[0].Key) != l.record.seq {
		return false
	}
	if l.record.anchor == unknownAnchor {
		l.record.anchor = probe[0].ModRevision
	}
	return l.record.anchor == probe[0].ModRevision
}

// advance folds in the rows that follow the record, or jumps to the checkpoint if that is further on.
func (l *loader) advance(checkpoint, rows []*mvccpb.KeyValue) error {
	var saved *Record
	if len(checkpoint) > 0 {
		var err error
		if saved, err = decodeCheckpoint(l.record.Ref, checkpoint[0].Value); err != nil {
			return l.store.damaged(checkpoint[0].Key, err)
		}
		if purged := len(rows) > 0 && seqOf(rows[0].Key) != l.record.seq+1; purged || saved.seq > l.record.seq+int64(len(rows)) {
			saved.anchor = unknownAnchor
			l.record, l.wants = saved, wantProbe|wantRows
			return nil
		}
	}
	if len(rows) == 0 {
		return nil
	}
	if int64(len(rows)) == l.window {
		l.wants = wantRows
	}
	l.record = l.record.clone()
	for _, kv := range rows {
		row, err := decodeRow(kv.Value)
		if err != nil {
			return l.store.damaged(kv.Key, err)
		}
		l.record.fold(row)
		l.record.anchor = kv.ModRevision
		if saved != nil && saved.seq == l.record.seq {
			l.record.tailRows, l.record.tailBytes = 0, 0
		}
		if row.applied() {
			l.store.rows.Put(l.record.At(Position{seq: l.record.seq}), row)
		}
	}
	return nil
}

// finish notes which claims are still held, and remembers the result as the next guess.
func (l *loader) finish() *Record {
	record := l.record
	edit := func() *Record {
		if record == l.guess {
			record = record.clone()
		}
		return record
	}
	for _, field := range record.fields {
		if field.Claim == nil {
			continue
		}
		if claim := l.currentClaim(field); claim.Held != field.Claim.Held || claim.revision != field.Claim.revision {
			edit().edit(field.Name).Claim = &claim
		}
	}
	if l.guess != nil && l.guess.seq != record.seq {
		edit().doubt = maxDoubt
	} else if record.doubt > 0 {
		edit().doubt--
	}
	if record != l.guess {
		l.store.remember(record)
	}
	return record
}

func (l *loader) currentClaim(field *Field) Claim {
	claim := Claim{Holder: field.Claim.Holder, TokenHash: field.Claim.TokenHash, TTL: field.Claim.TTL}
	key := string(l.store.keys.lease(l.record.Ref, field.Name))
	for _, kv := range l.leases.Kvs {
		if string(kv.Key) == key {
			d := newDecoder(kv.Value)
			claim.Held, claim.revision, claim.ExpiresAt = true, kv.ModRevision, time.Unix(0, d.int()).UTC()
		}
	}
	return claim
}

// remember keeps the record as the next guess, unless a later state got there first.
func (s *Store) remember(record *Record) {
	if record.seq == 0 {
		s.records.Remove(record.Ref) // callers choose names, so absent records must not fill the cache
	} else if known, ok := s.records.Get(record.Ref); !ok || known.anchor <= record.anchor {
		s.records.Put(record.Ref, record)
	}
}
