package etcdstore

import (
	"context"
	"errors"
	"sort"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"kslate.dev/kslate/api"
)

// ErrPurged says that a row which the record points to is gone, because the record has been deleted since.
var ErrPurged = errors.Join(ErrRestart, errors.New("the record was purged"))

// pageID names a stored page of positions. A page never changes.
type pageID struct {
	record      api.RecordRef
	born, first int64
	field       string
	number      int64
}

func (r *Record) pageID(field string, number int64) pageID {
	return pageID{record: r.Ref, born: r.born, first: r.first, field: field, number: number}
}

// Span asks for the versions From to To of one field, both included.
type Span struct {
	Record   *Record
	Field    string
	From, To int64
}

// Positions finds, for each span, the versions of it that the record has, oldest first.
func (s *Store) Positions(ctx context.Context, spans ...Span) ([][]Position, error) {
	var ids []pageID
	for i := range spans {
		span := &spans[i]
		field := span.Record.Field(span.Field)
		span.From, span.To = max(span.From, field.firstVersion, 1), min(span.To, field.Version())
		if span.From > span.To {
			continue
		}
		for page := pageOf(span.From); page <= pageOf(span.To) && page < pageOf(field.Counter); page++ {
			ids = append(ids, span.Record.pageID(span.Field, page))
		}
	}
	pages, err := readThrough(ctx, s, ids, s.pages, s.keys.page, decodePage)
	if err != nil {
		return nil, err
	}
	found := make([][]Position, len(spans))
	for i, span := range spans {
		if span.From > span.To {
			continue
		}
		field := span.Record.Field(span.Field)
		found[i] = make([]Position, 0, span.To-span.From+1)
		for number := pageOf(span.From); number <= pageOf(span.To); number++ {
			page := field.recent
			if number < pageOf(field.Counter) {
				page, pages = pages[0], pages[1:]
			}
			found[i] = page.appendSpan(found[i], span.From, span.To)
		}
		if span.To == field.Version() {
			found[i][len(found[i])-1] = field.Latest() // which may carry its row
		}
	}
	return found, nil
}

// PositionAt finds the field's last write at or before the record version. It is the zero Position if the
// field was unwritten then.
func (s *Store) PositionAt(ctx context.Context, record *Record, field string, recordVersion int64) (Position, error) {
	state := record.Field(field)
	if state.Latest().RecordVersion <= recordVersion {
		return state.Latest(), nil
	}
	var best Position
	for low, high := pageOf(state.firstVersion), pageOf(state.Counter); low <= high; {
		middle := (low + high) / 2
		found, err := s.Positions(ctx, Span{record, field, middle*versionsPerPage + 1, (middle + 1) * versionsPerPage})
		if err != nil {
			return Position{}, err
		}
		page := found[0]
		earlier := sort.Search(len(page), func(i int) bool { return page[i].RecordVersion > recordVersion })
		if earlier == 0 {
			high = middle - 1
			continue
		}
		if best, low = page[earlier-1], middle+1; earlier < len(page) {
			break
		}
	}
	return best, nil
}

// RowRef names the row at a position.
type RowRef struct {
	rowID
	row *Row // if it is at hand
}

// At names the record's row at the position.
func (r *Record) At(position Position) RowRef {
	return RowRef{rowID{r.Ref, r.born, position.seq}, position.row}
}

// Rows reads the rows. They are shared: do not change them.
func (s *Store) Rows(ctx context.Context, refs ...RowRef) ([]*Row, error) {
	return readThrough(ctx, s, refs, s.rows, func(ref RowRef) []byte { return s.keys.row(ref.record, ref.seq) }, decodeRow)
}

// immutableCache holds values that never change, so a hit needs no proof.
type immutableCache[K, V any] interface {
	Get(K) (V, bool)
	Put(K, V)
}

func readThrough[K, V any](ctx context.Context, s *Store, ids []K, cached immutableCache[K, V], key func(K) []byte, decode func([]byte) (V, error)) ([]V, error) {
	values := make([]V, len(ids))
	var missed []int
	var gets []*pb.RangeRequest
	for i, id := range ids {
		var hit bool
		if values[i], hit = cached.Get(id); !hit {
			missed, gets = append(missed, i), append(gets, getKey(key(id)))
		}
	}
	ranges, err := s.read(ctx, gets...)
	if err != nil {
		return nil, err
	}
	for n, i := range missed {
		if len(ranges[n].Kvs) == 0 {
			return nil, ErrPurged
		}
		kv := ranges[n].Kvs[0]
		if values[i], err = decode(kv.Value); err != nil {
			return nil, s.damaged(kv.Key, err)
		}
		cached.Put(ids[i], values[i])
	}
	return values, nil
}
