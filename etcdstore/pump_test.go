package etcdstore

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// pumpOf runs each function that is submitted as a transaction of its own.
func pumpOf(t *testing.T) (submit func(plenty bool, transaction func())) {
	queue := make(chan func(), 1000)
	p := newPump(writePace, func() bool {
		select {
		case transaction := <-queue:
			transaction()
			return true
		default:
			return false
		}
	})
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { p.run(ctx) })
	t.Cleanup(func() { stop(); running.Wait() })
	return func(plenty bool, transaction func()) { queue <- transaction; p.queued(plenty) }
}

func TestASlowTransactionHoldsUpNoOther(t *testing.T) {
	submit, started, done := pumpOf(t), make(chan struct{}), make(chan struct{}, 3)
	submit(false, func() { close(started); <-t.Context().Done() })
	<-started
	for range cap(done) {
		submit(false, func() { done <- struct{}{} })
	}
	for range cap(done) {
		select {
		case <-done:
		case <-time.After(time.Minute):
			t.Fatal("a transaction is still behind the slow one")
		}
	}
}

func TestALongQueueFillsThePump(t *testing.T) {
	submit, started := pumpOf(t), make(chan struct{})
	for n := range writePace.width {
		submit(true, func() { started <- struct{}{}; <-t.Context().Done() })
		select {
		case <-started:
		case <-time.After(time.Minute):
			t.Fatalf("only %d transactions are in flight", n)
		}
	}
}

func TestAPumpRunsEverythingAndNoMoreAtOnceThanItsWidth(t *testing.T) {
	submit := pumpOf(t)
	var inFlight atomic.Int32
	var callers sync.WaitGroup
	for seed := range uint64(8) {
		callers.Go(func() {
			random, done := rand.New(rand.NewPCG(seed, 0)), make(chan struct{})
			for range 100 {
				takes := time.Duration(random.IntN(100)) * time.Microsecond
				submit(random.IntN(4) == 0, func() {
					if n := inFlight.Add(1); int(n) > writePace.width {
						t.Errorf("%d transactions are in flight", n)
					}
					time.Sleep(takes)
					inFlight.Add(-1)
					done <- struct{}{}
				})
				<-done
			}
		})
	}
	callers.Wait()
}

func TestAStoppedPumpStartsNothing(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	stop()
	for range 100 { // a select picks at random between the end and the work
		p := newPump(writePace, func() bool { t.Error("a transaction started"); return false })
		p.queued(true)
		p.run(ctx)
	}
}
