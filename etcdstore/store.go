// Package etcdstore keeps classes, records and history in etcd.
//
// A record is an append-only log of history rows, one etcd key each, and its state is the fold of
// those rows. So a write is one compare ("my last row is still the last") and one put, and the change
// and its history cannot part. A checkpoint every few rows keeps a cold read short.
//
// Whatever a replica remembers is a guess until etcd proves it: by a guard, or for some reads by a probe.
package etcdstore

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/cache"
)

// DefaultPrefix is where kslate keeps its keys unless told otherwise.
const DefaultPrefix = "/kslate/"

// ErrRestart says that an operation rested on something that has since moved, usually the classes. Nothing
// was written: judge the request again from the start.
var ErrRestart = errors.New("the store moved under the request")

// Options configures a Store.
type Options struct {
	Prefix string
	// Digest maps a value to its place in an index. The store calls it to index records that predate one.
	Digest   func(api.JSON) uint64
	Logger   *slog.Logger
	Registry prometheus.Registerer
	// Now is the wall clock, time.Now by default. It only labels rows: nothing expires by it.
	Now func() time.Time
}

// Store is one replica's way to etcd. Its errors are ErrRestart or an *api.Error.
type Store struct {
	backend *Backend
	keys    keyspace
	digest  func(api.JSON) uint64
	log     *slog.Logger
	metrics *metrics
	now     func() time.Time
	replica uint32

	catalog   atomic.Pointer[Catalog]
	catalogMu sync.Mutex // lets one goroutine reload the catalog for all who found it old
	troubled  atomic.Bool
	lastStamp atomic.Int64
	backups   atomic.Int64 // in progress

	records   *cache.Tiered[api.RecordRef, *Record]
	rows      rowCache
	pages     *cache.Sized[pageID, page]
	marks     *cache.Sized[string, []string]
	surveying sync.Mutex

	reader    *reader
	committer *committer
	leases    leasePool
	turns     turnTable
	feeds     feedSet
	capacity  capacity

	ctx   context.Context // ends with Close
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// Open loads the classes and starts the store's background work. It fails if etcd does not answer, or
// holds data in a newer format.
func Open(ctx context.Context, backend *Backend, options Options) (*Store, error) {
	keys := newKeyspace(options.Prefix)
	rows := newRowCache(keys)
	s := &Store{
		backend: backend,
		keys:    keys,
		digest:  options.Digest,
		log:     options.Logger,
		metrics: newMetrics(options.Registry),
		now:     options.Now,
		replica: rand.Uint32(),
		records: newRecordCache(keys, rows),
		rows:    rows,
		pages:   cache.NewSized[pageID](4<<20, page.footprint),
		marks:   cache.NewSized[string](8<<20, marksFootprint),
	}
	if s.now == nil {
		s.now = time.Now
	}
	s.ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.reader, s.committer = newReader(s), newCommitter(s)
	s.feeds.catchUps = make(chan struct{}, maxCatchUps)
	if err := s.initialize(ctx); err != nil {
		s.Close()
		return nil, err
	}
	s.measure(ctx)
	s.every(time.Second, func(ctx context.Context) { _ = s.Confirm(ctx, s.Catalog()) }) // trouble is logged where it is met
	s.every(capacityInterval, s.measure)
	s.every(compactionProbeInterval, (&compactionProbe{store: s}).probe)
	s.tasks.Go(s.sweepWhenChosen)
	if backend.embedded != nil {
		s.every(tidyInterval, (&tidier{store: s}).tidy)
	}
	return s, nil
}

// Close stops the background work. It leaves the backend open.
func (s *Store) Close() {
	s.stop()
	s.tasks.Wait()
	s.records.Clear()
	s.rows.Clear()
}

// Prefix is the start of every key of this store, with its closing slash.
func (s *Store) Prefix() string { return string(s.keys) }

func (s *Store) every(interval time.Duration, task func(context.Context)) {
	s.tasks.Go(func() {
		for sleep(s.ctx, interval) {
			task(s.ctx)
		}
	})
}

// sleep reports whether it slept for the whole duration.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

// stamp is the time now, made unique within this replica so that it can name a transaction.
func (s *Store) stamp() time.Time {
	for {
		last := s.lastStamp.Load()
		if next := max(s.now().UnixNano(), last+1); s.lastStamp.CompareAndSwap(last, next) {
			return time.Unix(0, next).UTC()
		}
	}
}
