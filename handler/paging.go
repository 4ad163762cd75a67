package handler

import (
	"cmp"
	"errors"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/etcdstore"
)

// pager fills one page.
type pager struct {
	sealer    etcdstore.Sealer
	use       string // a cursor fits only this operation and subject, or a readable record's would measure a hidden one's
	position  string // the cursor, opened; empty for the first page
	left      int
	added     int
	room      *budget
	truncated bool
}

// newPager opens a page of the subject: a record, a class, or "" for the whole store.
func (c *call) newPager(subject string, paging api.Paging) (*pager, error) {
	switch {
	case paging.Limit < 0:
		return nil, api.Errorf(api.BadRequest, "limit must be from 1 to %d", api.MaxPageSize)
	case paging.Limit > api.MaxPageSize:
		return nil, api.Errorf(api.TooLarge, "limit is over the most that a page holds, %d", api.MaxPageSize)
	}
	p := &pager{sealer: c.classes.stored.Sealer, use: c.op.Name + " " + subject, left: cmp.Or(paging.Limit, api.DefaultPageSize), room: &c.room}
	if paging.Cursor == "" {
		return p, nil
	}
	var err error
	if p.position, err = p.sealer.Open(p.use, paging.Cursor); err != nil {
		return nil, badCursor()
	}
	return p, nil
}

func badCursor() *api.Error {
	return api.Errorf(api.BadRequest, "cursor is not one that this request gave out; send next_cursor as it came, or leave it out")
}

// fits reports whether one more item of this size goes on the page. The first always does, so that paging moves on.
func (p *pager) fits(size int) bool {
	if p.left == 0 {
		return false
	}
	if p.truncated = !p.room.take(size) && p.added > 0; p.truncated {
		return false
	}
	p.left, p.added = p.left-1, p.added+1
	return true
}

// next seals the position that a scan ended at, and passes on its error.
func (p *pager) next(position string, err error) (string, error) {
	if errors.Is(err, etcdstore.ErrBadCursor) {
		return "", badCursor()
	} else if err != nil || position == "" {
		return "", err
	}
	return p.sealer.Seal(p.use, position), nil
}
