package handler

import (
	"errors"
	"strconv"
	"time"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/etcdstore"
	"kslate.dev/kslate/policy"
)

func (c *call) get(request *api.GetRequest) (reply *api.Record, err error) {
	wait, fault := waitOf(request)
	if c.malformed == nil {
		c.malformed = fault
	}
	err = c.await(api.SplitRecord(request.Record), wait, func(last bool) (bool, error) {
		reply, err = judged(c, func() (*api.Record, error) {
			r, ref, err := c.planGet(request, c.malformed)
			if err != nil {
				return nil, err
			}
			if r.record, err = c.snapshot.Record(ref); err != nil {
				return nil, err
			}
			if refusal := r.checkExists(); refusal != nil {
				return nil, refusal
			}
			return &r.reply, c.render(r)
		})
		if unborn := errors.Is(err, api.NotFound) && !last && *request.Since == 0; unborn {
			return false, nil
		}
		return err == nil && (len(reply.Fields) > 0 || reply.Truncated), err
	})
	return reply, err
}

func waitOf(request *api.GetRequest) (time.Duration, *api.Error) {
	if request.Wait == "" {
		return 0, nil
	}
	text := request.Wait
	if _, err := strconv.ParseUint(text, 10, 32); err == nil {
		text += "s"
	}
	wait, err := time.ParseDuration(text)
	switch {
	case err != nil || wait < 0:
		return 0, api.Errorf(api.BadRequest, "wait %.40q must be a duration such as 30s", request.Wait)
	case request.Since == nil || request.At != nil:
		return 0, api.Errorf(api.BadRequest, "wait needs since, the record_version that you last saw, and cannot go with at")
	case wait > api.MaxWait:
		return 0, api.Errorf(api.TooLarge, "wait is over the limit of %v (5 min)", api.MaxWait)
	}
	return wait, nil
}

// planGet makes a get's checks up to the record's existence.
func (c *call) planGet(request *api.GetRequest, malformed *api.Error) (*reading, api.RecordRef, error) {
	access, ref, err := c.enterRecord(request.Record, malformed)
	if err != nil {
		return nil, ref, err
	}
	if request.At != nil && *request.At < 0 || request.Since != nil && *request.Since < 0 {
		return nil, ref, api.Errorf(api.BadRequest, "at and since are record versions, and cannot be negative").At(request.Record, "")
	}
	r := &reading{access: access, only: request.Fields, at: request.At, since: request.Since}
	return r, ref, orNil(access.CheckRead(request.Record, request.Fields...))
}

func (r *reading) checkExists() *api.Error {
	record := r.record
	if !record.Exists {
		return notFound(record.Ref)
	}
	if r.at != nil && (*r.at <= record.DeletedAt || *r.at > record.Version) {
		return api.Errorf(api.NotFound, "%s has record versions %d to %d, so none is at %d", record.Ref, record.DeletedAt+1, record.Version, *r.at).At(record.Ref.String(), "")
	}
	return nil
}

func (c *call) entries(request *api.EntriesRequest) (*api.EntriesPage, error) {
	return judged(c, func() (*api.EntriesPage, error) {
		access, ref, err := c.enterRecord(request.Record, c.malformed)
		if err != nil {
			return nil, err
		}
		page, after, err := c.entriesPager(request)
		if err != nil {
			return nil, err
		}
		if refusal := access.CheckRead(request.Record, request.Field); refusal != nil {
			return nil, refusal
		}
		if refusal := access.CheckMode(request.Record, request.Field, "read as entries", api.ModeAppend); refusal != nil {
			return nil, refusal
		}
		record, err := c.existing(ref)
		if err != nil {
			return nil, err
		}
		return c.readEntries(record, request.Field, after, page)
	})
}

func (c *call) entriesPager(request *api.EntriesRequest) (page *pager, after int64, err error) {
	if request.After < 0 {
		return nil, 0, policy.BadRequest(errors.New("after is a version, and cannot be negative"))
	}
	if page, err = c.newPager(request.Record, request.Paging); err != nil || page.position == "" {
		return page, request.After, err
	}
	if after, err = strconv.ParseInt(page.position, 10, 64); err != nil {
		return nil, 0, badCursor()
	}
	return page, max(after, request.After), nil
}

func (c *call) readEntries(record *etcdstore.Record, name string, after int64, page *pager) (*api.EntriesPage, error) {
	field := record.Field(name)
	after = min(max(after, field.FirstVersion()-1), field.Version())
	found, err := c.store.Positions(c.ctx, etcdstore.Span{Record: record, Field: name, From: after + 1, To: after + int64(page.left)})
	if err != nil {
		return nil, err
	}
	var refs []etcdstore.RowRef
	for _, at := range found[0] {
		if !page.fits(at.Size) {
			break
		}
		refs, after = append(refs, record.At(at)), at.Version
	}
	rows, err := c.rows(0, refs)
	for _, row := range rows {
		c.room.show(row.Value)
	}
	reply := &api.EntriesPage{Entries: entriesOf(rows), Truncated: page.truncated}
	if after < field.Version() {
		reply.NextCursor, err = page.next(strconv.FormatInt(after, 10), err)
	}
	return reply, err
}
