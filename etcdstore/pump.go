package etcdstore

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// pump turns a queue into transactions. Whatever queued while the last was in flight goes in the next, so a lone
// caller never waits. A transaction costs etcd as much as dozens of the operations in it, so others run alongside
// only for a queue that is long, or else one after a pause.
type pump struct {
	pace
	// step runs one transaction, and reports false if the queue had nothing for it.
	step                   func() bool
	wake, backlog, crowded chan struct{}
	busy                   atomic.Bool
}

// pace is how a pump overlaps its transactions.
type pace struct {
	width    int           // the most in flight, at least 2
	patience time.Duration // how long a slow one can hold up a short queue behind it
}

func newPump(pace pace, step func() bool) *pump {
	return &pump{pace: pace, step: step, wake: make(chan struct{}, 1), backlog: make(chan struct{}, 1), crowded: make(chan struct{}, 1)}
}

// queued says that there is work, and whether it is enough for a transaction of its own.
func (p *pump) queued(plenty bool) {
	signal(p.wake)
	if plenty || p.busy.Load() { // a lone caller wakes one goroutine, not two
		signal(p.backlog)
	}
	if plenty {
		signal(p.crowded)
	}
}

// run returns once ctx has ended and no transaction is in flight.
func (p *pump) run(ctx context.Context) {
	var spare sync.WaitGroup
	defer spare.Wait()
	spare.Go(func() {
		for received(ctx, p.backlog) {
			select {
			case <-p.crowded:
			case <-time.After(p.patience):
			}
			p.help(ctx)
		}
	})
	for range p.width - 2 {
		spare.Go(func() {
			for received(ctx, p.crowded) {
				p.help(ctx)
			}
		})
	}
	for received(ctx, p.wake) {
		runtime.Gosched() // let requests that are ready to run join the transaction
		p.busy.Store(true)
		for ctx.Err() == nil && p.step() {
		}
		p.busy.Store(false)
	}
}

func (p *pump) help(ctx context.Context) {
	if ctx.Err() == nil && p.step() {
		p.queued(false) // it may have left or freed some work
	}
}

// signal wakes the receiver, unless it is due to wake already.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// received reports false if ctx ends first.
func received(ctx context.Context, wake <-chan struct{}) bool {
	select {
	case <-wake:
		return true
	case <-ctx.Done():
		return false
	}
}
