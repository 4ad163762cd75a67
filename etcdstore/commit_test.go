package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"kslate.dev/kslate/api"
)

func appendTo(s *Store, ref api.RecordRef) *Job {
	return jobOn(s, ref, func(tx *Tx) { tx.Append(ref, appliedRow(api.OpAppend, "log", "1")) })
}

func TestALostRaceIsDecidedAgainAndSparesItsNeighbours(t *testing.T) {
	t.Parallel()
	backend := embedForTest(t)
	here, there := replica(t, backend), replica(t, backend)
	contested, calm := api.RecordRef{Class: "c", ID: "contested"}, api.RecordRef{Class: "c", ID: "calm"}
	race := func() (decisions, neighbours int) {
		commitAll(t, here,
			jobOn(here, contested, func(tx *Tx) {
				if decisions++; decisions == 1 {
					commitAll(t, there, appendTo(there, contested)) // between this decision and its transaction
				}
				tx.Append(contested, appliedRow(api.OpAppend, "log", "2"))
			}),
			jobOn(here, calm, func(tx *Tx) {
				neighbours++
				tx.Append(calm, appliedRow(api.OpAppend, "log", "3"))
			}))
		return decisions, neighbours
	}
	if decisions, neighbours := race(); decisions != 2 || neighbours != 2 {
		t.Errorf("in a bundle, the loser was decided %d times and its neighbour %d; want 2 and 2", decisions, neighbours)
	}
	here.committer.lostRaces.disturbed.Store(new(time.Now().Add(time.Hour))) // however slow the machine, that loss is recent
	if decisions, neighbours := race(); decisions != 2 || neighbours != 1 {
		t.Errorf("after a loss, the loser was decided %d times and its neighbour %d; want 2 and 1", decisions, neighbours)
	}
	if records := must(current(there).Records(contested, calm)); records[0].Version != 4 || records[1].Version != 2 {
		t.Errorf("the records are at versions %d and %d; want 4 and 2", records[0].Version, records[1].Version)
	}
}

func TestAJobIsNotAppliedUnderAnOldCatalog(t *testing.T) {
	t.Parallel()
	backend := embedForTest(t)
	here, there := replica(t, backend), replica(t, backend)
	ref := api.RecordRef{Class: "c", ID: "r"}
	job := jobOn(here, ref, func(tx *Tx) {
		if err := there.PutClass(t.Context(), there.Catalog(), &Class{StoredClass: api.StoredClass{Name: "c"}}, nil); err != nil {
			t.Error(err)
		}
		tx.Append(ref, appliedRow(api.OpSet, "f", "1"))
	})
	here.Commit(t.Context(), job)
	if !errors.Is(job.Err, ErrRestart) || here.Catalog().Classes["c"] == nil || must(current(here).Record(ref)).HasHistory() {
		t.Errorf("the job ended with %v; want a restart under the new class, and nothing written", job.Err)
	}
}

// One replica writes without pause, so it always has the newest state. The others must still get their turns.
func TestABusyReplicaDoesNotStarveTheOthers(t *testing.T) {
	t.Parallel()
	backend, ref := embedForTest(t), api.RecordRef{Class: "c", ID: "hot"}
	busy := replica(t, backend)
	var stop atomic.Bool
	var written atomic.Int64
	var hammering, polite sync.WaitGroup
	for range 32 {
		hammering.Go(func() {
			for ; !stop.Load(); written.Add(1) {
				commitAll(t, busy, appendTo(busy, ref))
			}
		})
	}
	for range 2 {
		s := replica(t, backend)
		polite.Go(func() {
			for range 25 {
				decisions := 0
				commitAll(t, s, jobOn(s, ref, func(tx *Tx) {
					decisions++
					tx.Append(ref, appliedRow(api.OpAppend, "log", "1"))
				}))
				if written.Add(1); decisions > 10 {
					t.Errorf("one write lost %d races", decisions-1)
				}
			}
		})
	}
	polite.Wait()
	stop.Store(true)
	hammering.Wait()
	if version := must(current(busy).Record(ref)).Version; version != written.Load() {
		t.Errorf("the log has %d entries after %d appends", version, written.Load())
	}
}

func TestTheLargestJobsFitEtcdsDefaults(t *testing.T) {
	t.Parallel()
	s := replica(t, embedForTest(t))
	named := func(kind string, i int) api.RecordRef {
		return api.RecordRef{Class: strings.Repeat("c", api.MaxNameLength), ID: fmt.Sprintf("%s%0127d", kind, i)}
	}
	widest := &Job{Catalog: s.Catalog(), ReceiptKey: "k", Bytes: api.MaxBodyBytes}
	for i := range MaxGuards - 1 {
		if i < api.MaxCommitWrites {
			widest.Writes = append(widest.Writes, named("w", i))
		} else {
			widest.Reads = append(widest.Reads, named("r", i))
		}
	}
	var jobs []*Job
	for _, ref := range widest.Writes {
		jobs = append(jobs, jobOn(s, ref, func(tx *Tx) {
			for i := range api.MaxFields {
				row := appliedRow(api.OpSet, fmt.Sprintf("%063d", i), "1")
				row.Digest = 1
				tx.Append(ref, row)
			}
		}))
	}
	widest.Decide = func(tx *Tx) {
		for _, ref := range widest.Writes {
			tx.Append(ref, appliedRow(api.OpSet, "big", strings.Repeat("1", api.MaxBodyBytes/api.MaxCommitWrites)))
		}
		tx.KeepReceipt([]byte("done"))
	}
	jobs = append(jobs, widest)
	for i := range 2 * maxBatchJobs {
		jobs = append(jobs, appendTo(s, named("n", i)))
	}
	for _, ref := range widest.Writes {
		jobs = append(jobs, jobOn(s, ref, func(tx *Tx) { tx.Delete(ref) }))
	}
	commitAll(t, s, jobs...)
	if left := countKeys(s, s.keys.join("x", "")); left != 0 {
		t.Errorf("%d index entries outlived their records", left)
	}
}

func TestAJobWhoseCallerHasGoneIsNotApplied(t *testing.T) {
	t.Parallel()
	s, ref := replica(t, embedForTest(t)), api.RecordRef{Class: "c", ID: "r"}
	gone, cancel := context.WithTimeout(t.Context(), -time.Second)
	defer cancel()
	job := appendTo(s, ref)
	if s.Commit(gone, job); !errors.Is(job.Err, api.Unavailable) || must(current(s).Record(ref)).HasHistory() {
		t.Errorf("the job ended with %v; want UNAVAILABLE and nothing written", job.Err)
	}
}

func TestJobsThatShareARecordRunInTheOrderOfTheirArrival(t *testing.T) {
	t.Parallel()
	s, random := replica(t, embedForTest(t)), rand.New(rand.NewPCG(1, 0))
	var done sync.WaitGroup
	versions := map[api.RecordRef]int64{}
	for n := range 600 {
		job := &Job{Catalog: s.Catalog(), ctx: t.Context(), queued: time.Now().Add(time.Hour), done: &done}
		var want []int64
		for _, id := range random.Perm(12)[:1+random.IntN(2)] {
			ref := api.RecordRef{Class: "c", ID: fmt.Sprint(id)}
			job.Writes, want = append(job.Writes, ref), append(want, versions[ref])
			versions[ref]++
		}
		job.Decide = func(tx *Tx) {
			for i, ref := range job.Writes {
				if got := tx.Record(ref).Version; got != want[i] {
					t.Errorf("job %d found %s at version %d, want %d", n, ref, got, want[i])
				}
				tx.Append(ref, appliedRow(api.OpAppend, "log", "1"))
			}
		}
		done.Add(1)
		s.committer.submit([]*Job{job})
		if random.IntN(3) == 0 {
			s.committer.pump.queued(true) // so that batches overlap
			time.Sleep(time.Duration(random.IntN(200)) * time.Microsecond)
		}
	}
	done.Wait()
	for ref, want := range versions {
		if got := must(current(s).Record(ref)).Version; got != want {
			t.Errorf("%s is at version %d, want %d", ref, got, want)
		}
	}
}

func TestAWaitingJobWhoseCallerHasGoneHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	s, slow, other := replica(t, embedForTest(t)), api.RecordRef{Class: "c", ID: "slow"}, api.RecordRef{Class: "c", ID: "other"}
	var callers sync.WaitGroup
	defer callers.Wait()
	started, resume := make(chan struct{}), make(chan struct{})
	defer close(resume)
	callers.Go(func() { commitAll(t, s, jobOn(s, slow, func(*Tx) { close(started); <-resume })) })
	<-started

	ctx, leave := context.WithCancel(t.Context())
	callers.Go(func() { s.Commit(ctx, &Job{Catalog: s.Catalog(), Writes: []api.RecordRef{slow, other}}) })
	eventually(t, "the job on both records waits", func() bool {
		s.committer.mu.Lock()
		defer s.committer.mu.Unlock()
		return s.committer.stuck == 1
	})
	leave()
	var written atomic.Bool
	callers.Go(func() { commitAll(t, s, appendTo(s, other)); written.Store(true) })
	eventually(t, "the other record is written", written.Load)
}
