package handler

import (
	"slices"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/etcdstore"
	"kslate.dev/kslate/policy"
)

// stubBytes is the most that a record's envelope, or a field without its value, takes in a reply.
const stubBytes = 256

// reading is one record on its way into a reply.
type reading struct {
	access    *policy.Access
	record    *etcdstore.Record
	only      []string // the fields asked for; all readable ones if empty
	at, since *int64

	fields []shownField
	reply  api.Record
}

type shownField struct {
	def       *policy.Field
	state     *etcdstore.Field
	latest    etcdstore.Position
	positions []etcdstore.Position // of a log's entries; else only latest
	rows      []*etcdstore.Row     // at the positions that fit
	truncated bool
	outdated  []string
}

// render fills in the readings' replies. All go through each step together, so the round trips are those of one.
func (c *call) render(readings ...*reading) error {
	if err := c.locate(readings, api.LogTailLength); err != nil {
		return err
	}
	for _, r := range readings {
		r.fit(&c.room)
	}
	return c.fill(readings)
}

// locate finds the writes that each reading would show, with at most tail entries of a log.
func (c *call) locate(readings []*reading, tail int64) error {
	var spans []etcdstore.Span
	var logs []*shownField
	for _, r := range readings {
		if err := c.pickFields(r); err != nil {
			return err
		}
		for i := range r.fields {
			field := &r.fields[i]
			if version := field.latest.Version; field.def.Mode == api.ModeAppend {
				spans, logs = append(spans, etcdstore.Span{Record: r.record, Field: field.def.Name, From: version - tail + 1, To: version}), append(logs, field)
			} else {
				field.positions = []etcdstore.Position{field.latest}
			}
		}
	}
	found, err := c.store.Positions(c.ctx, spans...)
	if err != nil {
		return err
	}
	for i, field := range logs {
		field.positions = found[i]
	}
	for _, r := range readings {
		for i := 0; r.since != nil && i < len(r.fields); i++ {
			r.fields[i].positions = slices.DeleteFunc(r.fields[i].positions, func(at etcdstore.Position) bool { return at.RecordVersion <= *r.since })
		}
	}
	return nil
}

func (c *call) pickFields(r *reading) error {
	r.reply = api.Record{Record: r.record.Ref.String(), RecordVersion: r.record.Version}
	if r.at != nil {
		r.reply.RecordVersion = *r.at
	}
	for _, state := range r.record.Fields() {
		def := r.access.Class.Fields[state.Name]
		if !r.access.Read.Has(def) || len(r.only) > 0 && !slices.Contains(r.only, state.Name) {
			continue
		}
		latest, err := c.store.PositionAt(c.ctx, r.record, state.Name, r.reply.RecordVersion)
		if err != nil {
			return err
		}
		if latest.Version > 0 && (r.since == nil || latest.RecordVersion > *r.since) {
			r.fields = append(r.fields, shownField{def: def, state: state, latest: latest})
		}
	}
	return nil
}

// size is what the reading would take in full.
func (r *reading) size() int {
	size := stubBytes
	for _, field := range r.fields {
		for _, at := range field.positions {
			size += at.Size
		}
	}
	return size
}

// fit drops what there is no room for: a log's older entries first, then values, then whole fields.
func (r *reading) fit(room *budget) {
	if room.take(r.size()) {
		return
	}
	r.reply.Truncated = true
	r.fields = slices.DeleteFunc(r.fields, func(shownField) bool { return !room.take(stubBytes) })
	kept := make([]int, len(r.fields))
	for round := range api.LogTailLength {
		for i, field := range r.fields {
			if next := len(field.positions) - 1 - round; kept[i] == round && next >= 0 && room.take(field.positions[next].Size) {
				kept[i]++
			}
		}
	}
	for i := range r.fields {
		field := &r.fields[i]
		field.truncated, field.positions = kept[i] < len(field.positions), field.positions[len(field.positions)-kept[i]:]
	}
}

// fill reads the located rows and builds the replies.
func (c *call) fill(readings []*reading) error {
	if err := c.fetch(readings); err != nil {
		return err
	}
	for _, r := range readings {
		r.reply.Fields = make(map[string]api.Field, len(r.fields))
		for i := range r.fields {
			field, err := r.fields[i].build(r.at != nil)
			if err != nil {
				return err
			}
			c.room.show(field.Value)
			r.reply.Fields[r.fields[i].def.Name] = field
		}
	}
	return nil
}

// fetch reads the located rows, and finds which of them rest on premises that have moved.
func (c *call) fetch(readings []*reading) error {
	var refs []etcdstore.RowRef
	for _, r := range readings {
		for _, field := range r.fields {
			for _, at := range field.positions {
				refs = append(refs, r.record.At(at))
			}
		}
	}
	rows, err := c.rows(0, refs)
	if err != nil {
		return err
	}
	type dependent struct {
		field    *shownField
		ref      api.FieldRef
		premises []policy.Premise
	}
	var dependents []dependent
	var cited []policy.Premise
	for _, r := range readings {
		for i := range r.fields {
			field := &r.fields[i]
			field.rows, rows = rows[:len(field.positions)], rows[len(field.positions):]
			if newest := field.newest(); newest != nil && len(newest.BasedOn) > 0 && r.at == nil {
				ref := api.FieldRef{Record: r.record.Ref, Field: field.def.Name}
				premises := r.access.PremisesOf(ref, newest.BasedOn)
				dependents, cited = append(dependents, dependent{field, ref, premises}), append(cited, premises...)
			}
		}
	}
	if len(cited) == 0 {
		return nil
	}
	records := recordSet{}
	for _, r := range readings {
		records[r.record.Ref] = r.record
	}
	if err := records.load(c.snapshot, cited); err != nil {
		return err
	}
	for _, d := range dependents {
		d.field.outdated = policy.Outdated(d.premises, d.ref, records.version)
	}
	return nil
}

func (f *shownField) newest() *etcdstore.Row {
	if len(f.rows) == 0 {
		return nil
	}
	return f.rows[len(f.rows)-1]
}

func (f *shownField) build(past bool) (field api.Field, err error) {
	field = api.Field{Version: f.latest.Version, Outdated: f.outdated, Truncated: f.truncated}
	row := f.newest()
	if row == nil {
		return field, nil
	}
	field.Value, field.Author, field.UpdatedAt, field.Evidence = row.Value, row.Author, row.At, row.Evidence
	switch {
	case f.def.Mode == api.ModeAppend:
		field.Value, err = api.Marshal(entriesOf(f.rows))
	case f.def.Mode == api.ModeLease && !past:
		field.Value, err = leaseValue(f.state)
	}
	return field, err
}

func entriesOf(rows []*etcdstore.Row) []api.Entry {
	entries := make([]api.Entry, len(rows))
	for i, row := range rows {
		entries[i] = api.Entry{Version: row.Version, Entry: row.Value, Author: row.Author, UpdatedAt: row.At, Evidence: row.Evidence}
	}
	return entries
}

// leaseValue is nil, which is JSON's null, for a free lease.
func leaseValue(field *etcdstore.Field) (api.JSON, error) {
	if !field.Held() {
		return nil, nil
	}
	return api.Marshal(holdingOf(field).Lease)
}

// recordSet is some records of one snapshot.
type recordSet map[api.RecordRef]*etcdstore.Record

// load adds the records that the premises are in.
func (set recordSet) load(snapshot *etcdstore.Snapshot, premises []policy.Premise) error {
	var missing []api.RecordRef
	for _, premise := range premises {
		if _, known := set[premise.Ref.Record]; !known {
			set[premise.Ref.Record], missing = nil, append(missing, premise.Ref.Record)
		}
	}
	records, err := snapshot.Records(missing...)
	for _, record := range records {
		set[record.Ref] = record
	}
	return err
}

func (set recordSet) version(ref api.FieldRef) int64 {
	return set[ref.Record].Field(ref.Field).Version()
}
