package handler

import (
	"slices"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/etcdstore"
	"kslate.dev/kslate/policy"
)

// One page of a query looks at no more than this, however little matches.
const (
	maxQueryRecords     = 2000
	maxQueryFilterBytes = 16 << 20
)

// selection is which of a class's records a query or claim-next wants.
type selection struct {
	class   string
	filters []policy.Filter
	free    string // a lease field that must be free, if not empty
}

func (c *call) query(request *api.QueryRequest) (*api.QueryPage, error) {
	return judged(c, func() (*api.QueryPage, error) {
		access, err := c.enterClass(request.Class, "", c.malformed)
		if err != nil {
			return nil, err
		}
		page, err := c.newPager(request.Class, request.Paging)
		if err != nil {
			return nil, err
		}
		wanted, refusal := planQuery(access, request)
		if refusal != nil {
			return nil, refusal
		}
		var readings []*reading
		next := page.position
		for seen, more := 0, true; more && len(readings) < page.left && seen < maxQueryRecords; more = next != "" {
			step := min(max(page.left, seen), maxQueryRecords-seen)
			var matches []*etcdstore.Record
			if matches, next, err = c.find(wanted, next, step); err != nil {
				return nil, err
			}
			for _, record := range matches {
				readings = append(readings, &reading{access: access, record: record, only: request.Fields})
			}
			seen += step
		}
		return c.queryPage(readings, next, page)
	})
}

func planQuery(access *policy.Access, request *api.QueryRequest) (selection, *api.Error) {
	filters, refusal := policy.ParseFilters(request.Where)
	if refusal != nil {
		return selection{}, refusal
	}
	named := slices.Concat(request.Fields, policy.FilteredFields(filters))
	if request.Free != "" {
		named = append(named, request.Free)
	}
	if refusal = access.CheckRead("", named...); refusal == nil {
		refusal = access.CheckFilterModes(filters)
	}
	if refusal == nil && request.Free != "" {
		refusal = access.CheckMode("", request.Free, "free", api.ModeLease)
	}
	return selection{class: request.Class, filters: filters, free: request.Free}, refusal
}

// queryPage shows as many of the readings as fit whole, and at least one.
func (c *call) queryPage(readings []*reading, next string, page *pager) (*api.QueryPage, error) {
	if len(readings) > page.left {
		readings, next = readings[:page.left], readings[page.left].record.Ref.ID
	}
	if err := c.locate(readings, api.LogTailLength); err != nil {
		return nil, err
	}
	reply := &api.QueryPage{}
	for i, r := range readings {
		if i > 0 && r.size() > c.room.left() {
			readings, next, reply.Truncated = readings[:i], r.record.Ref.ID, true
			break
		}
		r.fit(&c.room)
	}
	err := c.fill(readings)
	for _, r := range readings {
		reply.Records = append(reply.Records, r.reply)
	}
	reply.NextCursor, err = page.next(next, err)
	return reply, err
}

// find looks at up to count records, starting at the id from. It returns those that match, and the id to go on
// from, or "" at the end.
func (c *call) find(wanted selection, from string, count int) ([]*etcdstore.Record, string, error) {
	records, next, err := c.snapshot.List(wanted.class, c.indexFor(wanted), from, count)
	if err != nil {
		return nil, "", err
	}
	records = slices.DeleteFunc(records, func(record *etcdstore.Record) bool { return record.Field(wanted.free).Held() })
	var refs []etcdstore.RowRef
	bytes := 0
	for i := 0; i < len(records); i++ {
		if bytes > maxQueryFilterBytes {
			records, next = records[:i], records[i].Ref.ID
			break
		}
		for _, filter := range wanted.filters {
			if at := records[i].Field(filter.Field).Latest(); at.Version > 0 {
				refs, bytes = append(refs, records[i].At(at)), bytes+at.Size
			}
		}
	}
	rows, err := c.rows(bytes, refs)
	if err != nil {
		return nil, "", err
	}
	var matches []*etcdstore.Record
	for _, record := range records {
		matchesAll := true
		for _, filter := range wanted.filters {
			var value api.JSON
			if record.Field(filter.Field).Version() > 0 {
				value, rows = rows[0].Value, rows[1:]
			}
			matchesAll = matchesAll && filter.Matches(value)
		}
		if matchesAll {
			matches = append(matches, record)
		}
	}
	return matches, next, nil
}

// indexFor picks the first equality on a field whose index is complete.
func (c *call) indexFor(wanted selection) etcdstore.Index {
	class, building := c.classes.Catalog[wanted.class], c.classes.stored.Classes[wanted.class].Indexing
	for _, filter := range wanted.filters {
		if !filter.Negated && class.Fields[filter.Field].Indexed && !slices.Contains(building, filter.Field) {
			return etcdstore.Index{Field: filter.Field, Digest: filter.Digest()}
		}
	}
	return etcdstore.Index{}
}
