package etcdstore

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"kslate.dev/kslate/api"
)

const (
	maxBatchJobs   = 256
	maxBatchBytes  = 1100 << 10 // etcd takes 1.5 MiB; the rest is for checkpoints
	maxQueuedJobs  = 16 << 10
	maxQueuedBytes = 64 << 20
	bytesPerRecord = 1 << 10 // for its keys, guard and row header

	// Lone writes are worth waiting for, since more keep coming. A caller who sends many at once has waited already.
	plentyOfJobs, plentyAtOnce = 96, 32
)

// A write passes through etcd's parser, log and store in turn, and it takes several transactions to keep them all busy.
var writePace = pace{width: 4, patience: 10 * time.Millisecond}

// ReceiptKey names the receipt of one idempotent request.
type ReceiptKey string

// Job is one atomic decision about some records.
type Job struct {
	// Catalog is what the request was judged under. If it is no longer current, Err is ErrRestart.
	Catalog *Catalog
	// Writes are the records that Decide may change, and Reads the others that it may look at.
	Writes, Reads []api.RecordRef
	ReceiptKey    ReceiptKey
	Leases        int  // how many leases Decide may look at
	Bytes         int  // how much of the caller's text Decide may store
	Essential     bool // it frees something, so it runs even when the store is full
	// Decide may run several times, on guesses that turn out wrong. The last run is the one that counts,
	// if Err is nil. It must be quick, and must not call the store.
	Decide func(*Tx)

	Err error

	ctx     context.Context
	queued  time.Time
	done    *sync.WaitGroup
	receipt *receipt
	losses  int
	ticket  *ticket
	alone   bool // a transaction that held it was too large
}

func (j *Job) records() iter.Seq2[api.RecordRef, bool] {
	return func(yield func(ref api.RecordRef, writes bool) bool) {
		for _, ref := range j.Writes {
			if !yield(ref, true) {
				return
			}
		}
		for _, ref := range j.Reads {
			if !yield(ref, false) {
				return
			}
		}
	}
}

func (j *Job) size() int { return j.Bytes + bytesPerRecord*(len(j.Writes)+len(j.Reads)) }

func (j *Job) finish(err error) {
	if err != nil {
		j.Err = err
	}
	j.done.Done()
}

// Commit runs the jobs and sets each one's Err. They are independent, but those that share a record run in order.
// A job that is still waiting when ctx ends, or after maxQueueTime, is not applied.
func (s *Store) Commit(ctx context.Context, jobs ...*Job) {
	var done sync.WaitGroup
	done.Add(len(jobs))
	now := time.Now()
	for _, job := range jobs {
		job.ctx, job.queued, job.done, job.Err, job.losses, job.ticket = ctx, now, &done, nil, 0, nil
	}
	s.committer.submit(jobs)
	done.Wait()
}

// committer is group commit.
type committer struct {
	store     *Store
	pump      *pump
	lostRaces calm

	mu          sync.Mutex
	queue       []*Job
	queuedBytes int
	inUse       map[resource]*usage // by batches in flight
	closed      bool
	// The first stuck jobs of the queue must wait until a batch ends. They keep their place before later jobs that
	// share one of the awaited resources.
	stuck, stuckBytes int
	awaited           map[resource]bool
	reviewed          time.Time // when they were last looked at
}

// resource is a record or, with no class, a receipt.
type resource = api.RecordRef

// usage is who uses a resource: one unit that writes it, or any number that read it.
type usage struct {
	units  []*unit
	writes bool
}

func (j *Job) resources() iter.Seq2[resource, bool] {
	return func(yield func(resource, bool) bool) {
		if j.ReceiptKey == "" || yield(resource{ID: string(j.ReceiptKey)}, true) {
			j.records()(yield)
		}
	}
}

func newCommitter(s *Store) *committer {
	c := &committer{store: s, inUse: map[resource]*usage{}, awaited: map[resource]bool{}}
	c.pump = newPump(writePace, c.step)
	s.tasks.Go(func() {
		c.pump.run(s.ctx)
		c.close()
	})
	return c
}

func (c *committer) submit(jobs []*Job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		failJobs(jobs, errStopping)
		return
	} else if len(c.queue) >= maxQueuedJobs || c.queuedBytes >= maxQueuedBytes {
		failJobs(jobs, errOverloaded)
		return
	}
	for _, job := range jobs {
		c.queuedBytes += job.size()
	}
	c.queue = append(c.queue, jobs...)
	c.pump.queued(len(jobs) >= plentyAtOnce || len(c.queue)-c.stuck >= plentyOfJobs || c.queuedBytes-c.stuckBytes >= maxBatchBytes/4)
}

func (c *committer) step() bool {
	b := c.take()
	if b != nil {
		c.release(b, b.run())
	}
	return b != nil
}

func (c *committer) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	failJobs(c.queue, errStopping)
	c.queue, c.closed = nil, true
	c.unstick()
}

func failJobs(jobs []*Job, refusal func() *api.Error) {
	for _, job := range jobs {
		job.finish(refusal())
	}
}

// take moves as many jobs as can share a transaction from the queue to a batch. etcd evaluates every
// compare before any write, so jobs share one only if they are in one unit or none writes what another reads.
func (c *committer) take() *batch {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.stuck == 0 || now.Sub(c.reviewed) >= writePace.patience { // some may have been given up since
		c.unstick()
		c.reviewed = now
	}
	if len(c.queue) == c.stuck {
		return nil
	}
	b := &batch{store: c.store, catalog: c.store.Catalog()}
	waiting, fresh := c.queue[:c.stuck], c.queue[c.stuck:]
	for i, job := range fresh {
		if !b.hasRoom(job) {
			waiting = append(waiting, fresh[i:]...)
			c.pump.queued(true)
			break
		}
		switch {
		case job.Catalog != b.catalog:
			job.finish(ErrRestart)
		case job.ctx.Err() != nil || now.Sub(job.queued) > maxQueueTime:
			job.finish(unavailable("the write timed out in the queue"))
		case !c.place(b, job):
			for used := range job.resources() {
				c.awaited[used] = true
			}
			waiting, c.stuck, c.stuckBytes = append(waiting, job), c.stuck+1, c.stuckBytes+job.size()
			continue
		}
		c.queuedBytes -= job.size()
	}
	clear(c.queue[len(waiting):])
	if c.queue = waiting; len(b.units) == 0 {
		return nil
	}
	return b
}

// place puts the job in the one unit of the batch that it conflicts with, or in a new one.
func (c *committer) place(b *batch, job *Job) bool {
	var home *unit
	for used, writes := range job.resources() {
		if c.awaited[used] {
			return false
		}
		if use := c.inUse[used]; use != nil && (writes || use.writes) {
			if len(use.units) > 1 || home != nil && home != use.units[0] {
				return false
			}
			home = use.units[0]
		}
	}
	if home == nil {
		home = newUnit(b)
		b.units = append(b.units, home)
	} else if home.batch != b || home.guards+home.extraGuards(job) > MaxGuards {
		return false
	}
	home.add(job)
	b.jobs, b.bytes, b.exclusive = b.jobs+1, b.bytes+job.size(), job.alone
	for used, writes := range job.resources() {
		use := c.inUse[used]
		if use == nil {
			use = &usage{}
			c.inUse[used] = use
		}
		if use.writes = use.writes || writes; !slices.Contains(use.units, home) {
			use.units = append(use.units, home)
		}
	}
	return true
}

// release frees the batch's resources, and puts the jobs that must run again at the front of the queue.
func (c *committer) release(b *batch, again []*Job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, u := range b.units {
		leave := func(used resource) {
			use := c.inUse[used]
			if use.units = slices.DeleteFunc(use.units, func(other *unit) bool { return other == u }); len(use.units) == 0 {
				delete(c.inUse, used)
			}
		}
		for _, slot := range u.slots {
			leave(slot.ref)
		}
		for _, receipt := range u.receipts {
			leave(resource{ID: string(receipt.key)})
		}
	}
	for _, job := range again {
		c.queuedBytes += job.size()
	}
	c.queue = slices.Insert(c.queue, 0, again...)
	c.unstick()
}

func (c *committer) unstick() {
	c.stuck, c.stuckBytes = 0, 0
	clear(c.awaited)
}
