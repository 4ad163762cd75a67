package etcdstore

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

const (
	maxGetsPerRead = 127 // etcd's default limit, less the get of the meta key
	maxQueuedReads = 16 << 10
	plentyOfGets   = 64
)

var readPace = pace{width: 2, patience: 5 * time.Millisecond}

// reader groups concurrent reads. Each group is one transaction, started after all of its reads arrived,
// so that each read is as linearizable as it would be alone.
type reader struct {
	store        *Store
	pump         *pump
	wrongGuesses calm

	mu         sync.Mutex
	queue      []*pendingRead
	queuedGets int // and guards
	closed     bool
}

type pendingRead struct {
	gets   []*pb.RangeRequest
	guards []*pb.Compare
	done   chan struct{}
	readResult
	err error
}

func (read *pendingRead) size() int { return len(read.gets) + len(read.guards) }

type readResult struct {
	ranges   []*pb.RangeResponse
	revision int64 // of the store
	catalog  int64 // the revision of the meta key
	held     bool  // every guard of the group did
}

func newReader(s *Store) *reader {
	r := &reader{store: s}
	r.pump = newPump(readPace, r.step)
	s.tasks.Go(func() {
		r.pump.run(s.ctx)
		r.close()
	})
	return r
}

// do runs at most maxGetsPerRead gets and guards, together, at one revision.
func (r *reader) do(ctx context.Context, gets []*pb.RangeRequest, guards ...*pb.Compare) (readResult, error) {
	read := &pendingRead{gets: gets, guards: guards, done: make(chan struct{})}
	if err := r.submit(read); err != nil {
		return readResult{}, err
	}
	select {
	case <-read.done:
		return read.readResult, read.err
	case <-ctx.Done():
		return readResult{}, errNoAnswer()
	}
}

// doNow is do for gets of the newest revision, which need not fail because a neighbour asked for a compacted one.
func (r *reader) doNow(ctx context.Context, gets []*pb.RangeRequest) (readResult, error) {
	for {
		if result, err := r.do(ctx, gets); !errors.Is(err, ErrRestart) {
			return result, err
		}
	}
}

func (r *reader) submit(read *pendingRead) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return errStopping()
	} else if len(r.queue) >= maxQueuedReads {
		return errOverloaded()
	}
	r.queue, r.queuedGets = append(r.queue, read), r.queuedGets+read.size()
	r.announce()
	return nil
}

func (r *reader) announce() { r.pump.queued(r.queuedGets >= plentyOfGets) }

func (r *reader) step() bool {
	group := r.take()
	if len(group) > 0 {
		r.run(group)
	}
	return len(group) > 0
}

func (r *reader) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	failReads(r.takeAll(), errStopping())
}

func failReads(reads []*pendingRead, err error) {
	for _, read := range reads {
		read.err = err
		close(read.done)
	}
}

func (r *reader) takeAll() []*pendingRead {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := r.queue
	r.queue, r.queuedGets = nil, 0
	return all
}

func (r *reader) take() []*pendingRead {
	r.mu.Lock()
	defer r.mu.Unlock()
	count, gets := 0, 0
	for ; count < len(r.queue) && gets+r.queue[count].size() <= maxGetsPerRead; count++ {
		gets += r.queue[count].size()
	}
	group := slices.Clone(r.queue[:count])
	if r.queue, r.queuedGets = slices.Delete(r.queue, 0, count), r.queuedGets-gets; len(r.queue) > 0 {
		r.announce()
	}
	return group
}

func (r *reader) run(group []*pendingRead) {
	// The get of the meta key also keeps the transaction linearizable: etcd serves bare compares locally.
	ops := []*pb.RequestOp{opGet(keysOnly(getKey(r.store.keys.meta())))}
	txn := &pb.TxnRequest{Compare: make([]*pb.Compare, 0, len(group))}
	for _, read := range group {
		txn.Compare = append(txn.Compare, read.guards...)
		for _, get := range read.gets {
			ops = append(ops, opGet(get))
		}
	}
	if txn.Success, txn.Compare = ops, distinct(txn.Compare); len(txn.Compare) > 0 {
		txn.Failure = ops
	}
	response, err := r.store.query(r.store.ctx, txn)
	if err != nil {
		if !errors.Is(err, ErrRestart) { // spare those behind the group a time-out each
			group = append(group, r.takeAll()...)
		}
		failReads(group, err)
		return
	}
	if !response.Succeeded {
		r.wrongGuesses.disturb()
	}
	ranges := make([]*pb.RangeResponse, len(ops))
	for i, op := range response.Responses {
		ranges[i] = op.GetResponseRange()
	}
	catalog, ranges := revisionOf(ranges[0]), ranges[1:]
	for _, read := range group {
		read.readResult = readResult{ranges: ranges[:len(read.gets):len(read.gets)], revision: response.Header.Revision, catalog: catalog, held: response.Succeeded}
		ranges = ranges[len(read.gets):]
		close(read.done)
	}
}

// distinct leaves one guard for all the readers of a popular record.
func distinct(guards []*pb.Compare) []*pb.Compare {
	slices.SortFunc(guards, func(a, b *pb.Compare) int { return bytes.Compare(a.Key, b.Key) })
	return slices.CompactFunc(guards, func(a, b *pb.Compare) bool {
		return a.GetModRevision() == b.GetModRevision() && bytes.Equal(a.Key, b.Key) && bytes.Equal(a.RangeEnd, b.RangeEnd)
	})
}

// revisionOf is when the first key of the range was last written, or 0 if the range is empty.
func revisionOf(found *pb.RangeResponse) int64 {
	if len(found.Kvs) == 0 {
		return 0
	}
	return found.Kvs[0].ModRevision
}

// read runs any number of gets that need not see one revision.
func (s *Store) read(ctx context.Context, gets ...*pb.RangeRequest) ([]*pb.RangeResponse, error) {
	var ranges []*pb.RangeResponse
	for chunk := range slices.Chunk(gets, maxGetsPerRead) {
		result, err := s.reader.doNow(ctx, chunk)
		if err != nil {
			return nil, err
		}
		ranges = append(ranges, result.ranges...)
	}
	return ranges, nil
}
