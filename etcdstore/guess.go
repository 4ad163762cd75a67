package etcdstore

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"kslate.dev/kslate/api"
)

const (
	// smallRowBytes is the most that is worth loading on the chance that it helps. A guard makes etcd load the
	// row that it compares, where a probe needs only the index.
	smallRowBytes = 4 << 10
	// A record with this few fields is usually read whole.
	fewFields = 8
)

// Records returns each record as of the snapshot. One that was never written has no rows and does not exist.
func (sn *Snapshot) Records(refs ...api.RecordRef) ([]*Record, error) {
	if g := (guess{}); !sn.Proven() && g.fill(sn.store, refs) {
		result, err := sn.store.reader.do(sn.ctx, g.gets, g.guards...)
		if err != nil {
			return nil, err
		} else if result.held {
			g.keepRows(sn.store, result.ranges)
			return g.records, sn.pin(result)
		}
	}
	// A cold record's rows may be large, so those of only one read are held at a time.
	records, _, err := sn.load(refs[:min(len(refs), maxGetsPerRead)], nil)
	for err == nil && len(records) < len(refs) {
		var more []*Record
		more, _, err = sn.load(refs[len(records):min(len(refs), len(records)+maxGetsPerRead)], nil)
		records = append(records, more...)
	}
	if err != nil {
		return nil, err
	}
	return records, nil
}

// Record is Records for one.
func (sn *Snapshot) Record(ref api.RecordRef) (*Record, error) {
	records, err := sn.Records(ref)
	if err != nil {
		return nil, err
	}
	return records[0], nil
}

// guess is records from memory, with the guards that would prove them. A guard costs etcd less than a probe, but
// a wrong one spoils its whole group of reads and does not say which it was.
type guess struct {
	records []*Record
	guards  []*pb.Compare
	// Values that have left the cache ride along, which spares the reader a second round trip.
	rows []RowRef
	gets []*pb.RangeRequest
}

// fill reports whether the records are all likely to be right.
func (g *guess) fill(s *Store, refs []api.RecordRef) bool {
	if len(refs) == 0 || !s.reader.wrongGuesses.holds() {
		return false
	}
	for _, ref := range refs {
		record, known := s.records.Get(ref)
		if !known || record.doubt > 0 {
			return false
		}
		g.records, g.guards = append(g.records, record), append(g.guards, s.keys.stillLast(record))
		for _, field := range record.fields {
			if field.Held() {
				g.guards = append(g.guards, s.keys.stillHeld(ref, field))
			}
			switch last := field.Latest(); {
			case last.Size > smallRowBytes && last.seq == record.seq:
				return false
			case last.Size > smallRowBytes || last.Version == 0 || len(record.fields) > fewFields:
			default:
				if _, cached := s.rows.Get(record.At(last)); !cached {
					g.rows, g.gets = append(g.rows, record.At(last)), append(g.gets, getKey(s.keys.row(ref, last.seq)))
				}
			}
		}
		if len(g.guards)+len(g.gets) > maxGetsPerRead {
			return false
		}
	}
	return true
}

func (g *guess) keepRows(s *Store, found []*pb.RangeResponse) {
	for i, ref := range g.rows {
		for _, kv := range found[i].Kvs {
			if row, err := decodeRow(kv.Value); err == nil { // else whoever needs the row will report it
				s.rows.Put(ref, row)
			}
		}
	}
}
