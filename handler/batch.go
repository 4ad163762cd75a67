package handler

import (
	"errors"
	"reflect"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/etcdstore"
	"kslate.dev/kslate/policy"
)

// stepBytes is the room that a step needs, however short its text.
const stepBytes = 512

// batchRun is a batch in progress.
type batchRun struct {
	*call
	steps       api.Steps
	results     []api.Result
	namesAuthor bool
	room        budget // one for the whole reply, across attempts
}

// outcome is a step's result in one attempt.
type outcome struct {
	step      int
	class     string
	committed bool // it went through the store, so it stands whatever becomes of the attempt
	replayed  bool
	result    api.Result
	err       error
}

func (c *call) batch(request *api.BatchRequest) (*api.BatchReply, error) {
	switch {
	case c.malformed != nil:
		return nil, c.malformed
	case request.Ops == nil:
		return nil, api.Errorf(api.BadRequest, "a batch needs ops, a list of operations")
	case len(request.Ops) > api.MaxBatchOps:
		return nil, api.Errorf(api.TooLarge, "the batch has more than the limit of %d operations", api.MaxBatchOps)
	}
	if err := c.reserveReply(stepBytes * len(request.Ops)); err != nil {
		return nil, err
	}
	b := &batchRun{call: c, steps: request.Ops, results: make([]api.Result, len(request.Ops)), namesAuthor: request.Author != nil, room: newBudget(c.MaxReplyBytes)}
	pending := make([]int, len(b.steps))
	for i := range pending {
		pending[i] = i
		b.room.setAside(refusalBytes(&b.steps[i]))
	}
	for len(pending) > 0 {
		var writes, gets []int
		writes, gets, pending = b.nextRound(pending)
		b.settle(writes, b.tryWrites)
		b.settle(gets, b.tryGets)
	}
	if c.class = ""; b.namesAuthor {
		return nil, &api.Error{Code: api.IdentityMismatch} // and each write has left its refusal in history
	}
	return &api.BatchReply{Results: b.results}, nil
}

// refusalBytes is the part of a step's refusal that grows with the step and cannot be left out. Room is kept for
// it before earlier steps can fill the reply with values.
func refusalBytes(step *api.Step) int {
	bytes := len(step.Record) + len(step.Field)
	for premise := range step.BasedOn {
		bytes += stubBytes + len(premise)
	}
	return bytes
}

// nextRound picks the steps that can run now: for each record, its leading writes and the gets that follow them.
func (b *batchRun) nextRound(pending []int) (writes, gets, later []int) {
	const closed, blocked = 1, 2 // to further writes; to gets too
	var seen map[string]int
	closeToWrites := func(record string) {
		if seen == nil {
			seen = make(map[string]int, len(pending))
		}
		seen[record] = closed
	}
	for _, i := range pending {
		step := &b.steps[i]
		switch state := seen[step.Record]; {
		case state == blocked || state == closed && step.Op != api.OpGet:
			seen[step.Record], later = blocked, append(later, i)
		case step.Op == api.OpGet:
			closeToWrites(step.Record)
			gets = append(gets, i)
		case step.RequireFresh: // it may be surprised and run again, and no later write may overtake it
			closeToWrites(step.Record)
			writes = append(writes, i)
		default:
			writes = append(writes, i)
		}
	}
	return writes, gets, later
}

// settle gives each of the steps its result. try is run again on those that the classes changed under.
func (b *batchRun) settle(steps []int, try func(steps []int) ([]outcome, error)) {
	if len(steps) == 0 {
		return
	}
	var unproven []outcome
	err := b.judge(func() error {
		b.call.room = b.room
		outcomes, err := try(steps)
		if err != nil {
			return err
		}
		b.room, steps, unproven = b.call.room, steps[:0], unproven[:0]
		for _, o := range outcomes {
			switch {
			case errors.Is(o.err, etcdstore.ErrRestart):
				steps, err = append(steps, o.step), o.err
			case o.committed:
				b.record(o)
			default:
				steps, unproven = append(steps, o.step), append(unproven, o)
			}
		}
		b.proven = b.proven || len(steps) == 0
		return err
	})
	if err != nil {
		unproven = nil
		for _, step := range steps {
			unproven = append(unproven, outcome{step: step, err: err})
		}
	}
	for _, o := range unproven {
		b.record(o)
	}
}

func (b *batchRun) record(o outcome) {
	if o.err != nil {
		o.result = api.Result{Err: b.fitMessage(b.explain(o.err))}
	}
	b.results[o.step] = o.result
	if op := Named(string(b.steps[o.step].Op)); op != nil && (op.Op != "" || op.Name == string(api.OpGet)) {
		b.metrics.count(tally{op: op, protocol: b.Protocol, class: o.class, outcome: outcomeOf(o.result.Err), inBatch: true, replayed: o.replayed})
	}
}

// fitMessage shortens a message that quotes much of the caller's text, if the reply has no room for it.
func (b *batchRun) fitMessage(refusal *api.Error) *api.Error {
	const mostBytesPerByte = len(`\u0000`)
	if len(refusal.Message) <= stubBytes || b.room.take(mostBytesPerByte*len(refusal.Message)) {
		return refusal
	}
	short := *refusal
	short.Message = clip(refusal.Message, stubBytes)
	return &short
}

func (b *batchRun) tryWrites(steps []int) ([]outcome, error) {
	outcomes, changes := make([]outcome, len(steps)), make([]*change, len(steps))
	prepared := make([]*change, 0, len(steps))
	for n, i := range steps {
		step := &b.steps[i]
		ch := b.single(&step.Write, policy.Form{Malformed: stepFault(step, "batch"), NamesAuthor: b.namesAuthor})
		outcomes[n] = outcome{step: i, class: ch.plans[0].ClassName(), err: b.prepare(ch)}
		if errors.Is(outcomes[n].err, etcdstore.ErrRestart) {
			return nil, outcomes[n].err // before any later write of the record can overtake it
		} else if outcomes[n].err == nil {
			changes[n], prepared = ch, append(prepared, ch)
		}
	}
	b.commitChanges(prepared...)
	for n, ch := range changes {
		if o := &outcomes[n]; ch != nil {
			o.err, o.committed, o.replayed = b.conclude(ch), true, ch.replayed
			if o.err == nil {
				o.result.Write = &ch.replies[0]
			}
		}
	}
	return outcomes, nil
}

func (b *batchRun) tryGets(steps []int) ([]outcome, error) {
	outcomes := make([]outcome, len(steps))
	var refs []api.RecordRef
	var planned []*reading
	for n, i := range steps {
		step := &b.steps[i]
		request := api.GetRequest{Record: step.Record, Fields: step.Fields, At: step.At, Since: step.Since}
		r, ref, err := b.planGet(&request, getStepFault(step))
		if outcomes[n] = (outcome{step: i, class: b.class, err: err}); err == nil {
			refs, planned = append(refs, ref), append(planned, r)
		}
	}
	records, err := b.snapshot.Records(refs...)
	if err != nil {
		return nil, err
	}
	found := make([]*reading, 0, len(planned))
	for n := range outcomes {
		if o := &outcomes[n]; o.err == nil {
			r := planned[0]
			r.record, planned, records = records[0], planned[1:], records[1:]
			if o.err = orNil(r.checkExists()); o.err == nil {
				o.result.Record, found = &r.reply, append(found, r)
			}
		}
	}
	return outcomes, b.render(found...)
}

func getStepFault(step *api.Step) *api.Error {
	if step.Malformed != nil {
		return step.Malformed
	}
	rest := step.Write
	rest.Op, rest.Record = "", ""
	if value := reflect.ValueOf(&rest).Elem(); !value.IsZero() {
		for _, key := range Keys(value.Type()) {
			if !value.FieldByIndex(key.Index).IsZero() {
				return api.Errorf(api.BadRequest, `get does not take the key %q; it takes "record", "fields", "at" and "since"`, key.Name)
			}
		}
	}
	return nil
}
