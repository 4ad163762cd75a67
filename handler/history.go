package handler

import (
	"cmp"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/etcdstore"
	"kslate.dev/kslate/policy"
)

// historyPage collects the rows that a reader may see and asked for.
type historyPage struct {
	*pager
	access     *policy.Access
	filter     *api.HistoryFilter
	withRecord bool
	sawAny     bool // that the reader may see, whatever the filter
	rows       []api.HistoryRow
}

func (c *call) newHistoryPage(access *policy.Access, record string, filter *api.HistoryFilter) (*historyPage, error) {
	if filter.Order != "" && filter.Order != api.Ascending && filter.Order != api.Descending {
		return nil, api.Errorf(api.BadRequest, "order %.20q must be asc or desc", filter.Order).At(record, "")
	}
	if outcome := filter.Outcome; outcome != "" && outcome != api.Applied && outcome.Info().Check == "" {
		return nil, api.Errorf(api.BadRequest, "outcome %.40q must be APPLIED or an error code such as STALE", string(outcome)).At(record, "")
	}
	page, err := c.newPager(cmp.Or(record, access.ClassName()), filter.Paging)
	if err == nil && filter.Field != "" {
		err = orNil(access.CheckRead(record, filter.Field))
	}
	if err == nil {
		err = c.reserveScan()
	}
	return &historyPage{pager: page, access: access, filter: filter, withRecord: record == ""}, err
}

func (h *historyPage) scan() etcdstore.HistoryScan {
	return etcdstore.HistoryScan{Cursor: h.position, Descending: h.filter.Order == api.Descending, Wanted: h.left, Visit: h.visit}
}

func (h *historyPage) visit(record api.RecordRef, row *etcdstore.Row) bool {
	if !h.access.SeesRow(row.Field) {
		return true
	}
	h.sawAny = true
	if f := h.filter; f.Field != "" && f.Field != row.Field || f.Outcome != "" && f.Outcome != row.Outcome || f.Author != "" && f.Author != row.Author {
		return true
	}
	if !h.fits(row.Size() + len(record.Class) + len(record.ID)) {
		return false
	}
	shown := h.access.Redact(record, row.HistoryRow, row.Guard)
	if h.withRecord {
		shown.Record = record.String()
	}
	h.room.show(shown.Value)
	h.rows = append(h.rows, shown)
	return true
}

func (h *historyPage) reply(position string, err error) (*api.HistoryPage, error) {
	cursor, err := h.next(position, err)
	return &api.HistoryPage{History: h.rows, NextCursor: cursor, Truncated: h.truncated}, err
}

func (c *call) history(request *api.HistoryRequest) (*api.HistoryPage, error) {
	return judged(c, func() (*api.HistoryPage, error) {
		access, ref, err := c.enterRecord(request.Record, c.malformed)
		if err != nil {
			return nil, err
		}
		page, err := c.newHistoryPage(access, request.Record, &request.HistoryFilter)
		if err != nil {
			return nil, err
		}
		record, err := c.snapshot.Record(ref)
		if err != nil {
			return nil, err
		}
		reply, err := page.reply(c.snapshot.ScanHistory(record, page.scan()))
		// Refusals that the reader may not see must not show in the status either.
		if err == nil && !record.Exists && !page.sawAny && page.position == "" && reply.NextCursor == "" {
			return nil, notFound(ref)
		}
		return reply, err
	})
}

func (c *call) classHistory(request *api.ClassHistoryRequest) (*api.HistoryPage, error) {
	return judged(c, func() (*api.HistoryPage, error) {
		access, err := c.enterClass(request.Class, "", c.malformed)
		if err != nil {
			return nil, err
		}
		page, err := c.newHistoryPage(access, "", &request.HistoryFilter)
		if err != nil {
			return nil, err
		}
		return page.reply(c.snapshot.ScanClassHistory(request.Class, request.From, request.To, page.scan()))
	})
}

func (c *call) blame(request *api.RecordRequest) (*api.Blame, error) {
	return judged(c, func() (*api.Blame, error) {
		access, ref, err := c.enterRecord(request.Record, c.malformed)
		if err != nil {
			return nil, err
		}
		r := &reading{access: access}
		if r.record, err = c.existing(ref); err != nil {
			return nil, err
		}
		if err := c.locate([]*reading{r}, 1); err != nil {
			return nil, err
		}
		r.fit(&c.room)
		if err := c.fetch([]*reading{r}); err != nil {
			return nil, err
		}
		blame := &api.Blame{Record: request.Record, RecordVersion: r.record.Version, Fields: map[string]api.HistoryRow{}, Truncated: r.reply.Truncated}
		for _, field := range r.fields {
			row := field.newest()
			if row == nil { // its text does not fit, but who wrote it does
				rows, err := c.store.Rows(c.ctx, r.record.At(field.latest))
				if err != nil {
					return nil, err
				}
				row = &etcdstore.Row{HistoryRow: rows[0].HistoryRow, Guard: rows[0].Guard}
				row.Value, row.Evidence, row.Invocation, row.BasedOn, row.Truncated = nil, "", nil, nil, true
			}
			shown := access.Redact(ref, row.HistoryRow, row.Guard)
			shown.Outdated = field.outdated
			blame.Fields[field.def.Name] = shown
		}
		return blame, nil
	})
}
