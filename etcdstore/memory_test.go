package etcdstore

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"time"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/cache"
)

func TestAPackedRecordComesBackWhole(t *testing.T) {
	record := emptyRecord(api.RecordRef{Class: "c", ID: "r"})
	for i, field := range []string{"held", "lapsed", "value"} {
		row := appliedRow(api.OpClaim, field, "1")
		if row.TokenHash, row.TTL = "hash", time.Minute; field == "value" {
			row.Op, row.Digest = api.OpSet, 1<<63
		}
		row.At, row.Version, row.RecordVersion = time.Now(), 1, int64(i+1)
		record.fold(row)
	}
	record.anchor, record.doubt = 77, 2
	claim := record.Field("held").Claim
	claim.Held, claim.revision, claim.ExpiresAt = true, 70, time.Now().Round(0).UTC()

	if got := must(unpackRecord(record.Ref, record.pack())); !reflect.DeepEqual(got, record) {
		t.Errorf("got %+v, want %+v", got, record)
	}
}

func TestRecordsAndRowsOutliveTheirTimeInTheHeap(t *testing.T) {
	s := replica(t, embedForTest(t))
	ref := api.RecordRef{Class: "c", ID: "r"}
	rows := []*Row{appliedRow(api.OpSet, "carried", "1"), appliedRow(api.OpSet, "large", strings.Repeat("1", smallRowBytes)), appliedRow(api.OpAppend, "log", "1")}
	commitAll(t, s, jobOn(s, ref, func(tx *Tx) {
		for _, row := range rows {
			tx.Append(ref, row)
		}
	}))
	record := must(current(s).Record(ref))

	s.records.Put(api.RecordRef{}, &Record{fields: []*Field{{recent: page{steps: make([]byte, recentRecordBytes)}}}})
	s.rows.packable.Put(rowID{}, rowOfSize(recentRowBytes))
	unpacked, _ := s.records.Get(ref)
	if unpacked == record || !bytes.Equal(unpacked.pack(), record.pack()) {
		t.Fatalf("got the record %+v, want a copy of %+v", unpacked, record)
	}
	for _, row := range rows {
		at := unpacked.At(unpacked.Field(row.Field).Latest())
		if got, _ := s.rows.Get(at); got == row || !reflect.DeepEqual(got, row) {
			t.Errorf("got the row %+v, want a copy of %+v", got, row)
		}
		at.born++
		if _, found := s.rows.Get(at); found {
			t.Errorf("a later record of that name got the row of %s", row.Field)
		}
	}
}

func rowOfSize(bytes int) *Row { return &Row{HistoryRow: api.HistoryRow{Value: make(api.JSON, bytes)}} }

func TestRowsTooLargeToPackHaveRoomOfTheirOwn(t *testing.T) {
	rows := newRowCache(newKeyspace(""))
	defer rows.Clear()
	at := func(seq int) RowRef { return RowRef{rowID: rowID{seq: int64(seq)}} }
	holds := func(seq int) bool { _, found := rows.Get(at(seq)); return found }
	small, large := rowOfSize(10), rowOfSize(cache.PackLimit)
	fit := unpackableRowBytes / large.footprint()
	last := 2 * fit

	rows.Put(at(0), small)
	for seq := 1; seq <= last; seq++ {
		rows.Put(at(seq), large)
	}
	if got, _ := rows.Get(at(0)); got != small {
		t.Error("large rows pushed a small one out of the heap")
	}
	for seq := 1; seq <= last; seq++ {
		if want := seq > last-fit; holds(seq) != want {
			t.Fatalf("row %d of %d is held: %v; want the last %d", seq, last, !want, fit)
		}
	}
	if rows.Remove(at(last).rowID); holds(last) {
		t.Error("a row outlived its removal")
	}
	if rows.Clear(); holds(last - 1) {
		t.Error("a row outlived the clearing")
	}
}

func TestOnlyTheWriterCarriesARowAndIsChargedForIt(t *testing.T) {
	backend, ref := embedForTest(t), api.RecordRef{Class: "c", ID: "r"}
	writer, reader := replica(t, backend), replica(t, backend)
	row := appliedRow(api.OpSet, "f", strings.Repeat("1", smallRowBytes/2))
	commitAll(t, writer, jobOn(writer, ref, func(tx *Tx) { tx.Append(ref, row) }))
	if record := must(current(writer).Record(ref)); record.Field("f").Latest().row != row || record.footprint() < len(row.Value) {
		t.Errorf("the writer's record of %d bytes carries %v", record.footprint(), record.Field("f").Latest().row)
	}
	if record := must(current(reader).Record(ref)); record.Field("f").Latest().row != nil {
		t.Error("a record that was loaded carries its row")
	}

	commitAll(t, reader, jobOn(reader, ref, func(tx *Tx) { tx.Append(ref, appliedRow(api.OpSet, "f", "2")) }))
	record := must(current(writer).Record(ref))
	if got := must(writer.Rows(t.Context(), record.At(record.Field("f").Latest())))[0]; string(got.Value) != "2" {
		t.Errorf("the first writer reads %.10s after another's write; want 2", got.Value)
	}
}
