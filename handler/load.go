package handler

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/etcdstore"
)

// A replica bounds what its callers can make it hold. Small requests, waits and large requests each have a bound of
// their own, so that none can starve the others.
const (
	maxRequests = 4096
	maxWaits    = 6144 // and streams
	// A request whose body and reply stay under smallBytes is only counted.
	smallBytes = 8 << 10
	// maxLargeBytes is the bodies of the others, and again their replies. A byte takes three on its way, and up to
	// ten if it is part of a long list.
	maxLargeBytes = 16 << 20
	// largePatience is how long a large request stands in line.
	largePatience = 3 * time.Second
)

// load is what the calls in progress hold.
type load struct {
	requests, waits atomic.Int64
	// A call keeps its body's room while it stands in line for its reply's, so the two cannot share one line.
	bodies, replies *semaphore.Weighted
}

// share is one call's part of the load.
type share struct {
	counted     *atomic.Int64 // requests or waits
	places      int64         // in counted
	body, reply int64         // bytes
}

func errOverloaded(what string) *api.Error {
	return retryLater(api.Unavailable, time.Second, "this replica has too many %s, and nothing was written; try again shortly", what)
}

// enter counts the call as a request, and makes room for its body.
func (c *call) enter() error {
	if c.count(&c.load.requests, 1) > maxRequests {
		return errOverloaded("requests in progress")
	}
	return c.reserveBody()
}

// count takes places for the call, and returns how many are taken in all.
func (c *call) count(in *atomic.Int64, places int) int64 {
	c.share.counted, c.share.places = in, int64(places)
	return in.Add(c.share.places)
}

// reserve raises what the call holds of the pool to so many bytes. Call it before they are read.
func (c *call) reserve(pool *semaphore.Weighted, held *int64, bytes int) error {
	if bytes <= smallBytes || int64(bytes) <= *held {
		return nil
	}
	release(pool, held) // or two in line could wait for each other
	wanted := int64(min(bytes, maxLargeBytes))
	if !pool.TryAcquire(wanted) {
		ctx, cancel := context.WithTimeout(c.ctx, largePatience)
		defer cancel()
		if pool.Acquire(ctx, wanted) != nil {
			return errOverloaded("large requests and replies in progress")
		}
	}
	*held = wanted
	return nil
}

func release(pool *semaphore.Weighted, held *int64) {
	if *held > 0 {
		pool.Release(*held)
		*held = 0
	}
}

func (c *call) reserveBody() error { return c.reserve(c.load.bodies, &c.share.body, c.BodyBytes) }

// reserveReply makes room for the reply so far, and extra bytes.
func (c *call) reserveReply(extra int) error {
	return c.reserve(c.load.replies, &c.share.reply, c.room.spent.Bytes+extra)
}

// rows reads rows once there is room for them, as reserveReply counts it.
func (c *call) rows(extra int, refs []etcdstore.RowRef) ([]*etcdstore.Row, error) {
	if err := c.reserveReply(extra); err != nil {
		return nil, err
	}
	return c.store.Rows(c.ctx, refs...)
}

// reserveScan makes room for a page whose size is known only once it has been read.
func (c *call) reserveScan() error { return c.reserveReply(c.room.left()) }

func (c *call) unreserve() {
	release(c.load.bodies, &c.share.body)
	release(c.load.replies, &c.share.reply)
}

// park counts the call as a wait from now on. It keeps its request while it waits, so a large one counts as several.
func (c *call) park() error {
	c.leave()
	if c.count(&c.load.waits, 1+c.BodyBytes/smallBytes) > maxWaits {
		return errOverloaded("waits and streams open")
	}
	return nil
}

func (c *call) leave() {
	if c.unreserve(); c.share.counted != nil {
		c.share.counted.Add(-c.share.places)
		c.share.counted = nil
	}
}
