package handler

import (
	"bytes"
	"crypto/sha256"
	"encoding/base32"
	"encoding/base64"
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/etcdstore"
	"kslate.dev/kslate/policy"
)

// A receipt is the request's digest followed by the replies as JSON.
const requestDigestBytes = 16

func receiptKey(identity api.Identity, key string) etcdstore.ReceiptKey {
	sum := sha256.Sum256(appendText(appendText(make([]byte, 0, 128), identity), key))
	return etcdstore.ReceiptKey(base64.RawURLEncoding.EncodeToString(sum[:16]))
}

func appendText[T ~string | ~[]byte](to []byte, text T) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}

// digestOf covers what the writes would do, whichever interface they came by and however long they would wait.
func digestOf(plans []policy.Plan, where []string) string {
	text := make([]byte, 0, 512)
	number := func(n *int64) {
		if text = append(text, 0); n != nil {
			text[len(text)-1] = 1
			text = binary.AppendVarint(text, *n)
		}
	}
	for i := range plans {
		plan, w := &plans[i], plans[i].Write
		for _, part := range [...]string{string(w.Op), plan.Target.Record.Class, plan.Target.Record.ID, w.Field, w.Evidence, w.LeaseToken} {
			text = appendText(text, part)
		}
		text = appendText(appendText(text, plan.Value()), w.Invocation)
		number(w.ExpectedVersion)
		number(w.TTLSeconds)
		text = append(strconv.AppendBool(text, w.RequireFresh), byte(len(plan.Premises)))
		for _, premise := range plan.Premises {
			text = binary.AppendVarint(appendText(text, premise.Key), premise.Version)
		}
	}
	for _, filter := range where {
		text = appendText(text, filter)
	}
	sum := sha256.Sum256(text)
	return string(sum[:requestDigestBytes])
}

func (ch *change) receipt() []byte {
	replies, _ := json.Marshal(ch.replies) // cannot fail: every string in them has been validated
	return append(append(make([]byte, 0, requestDigestBytes+len(replies)), ch.request...), replies...)
}

func (ch *change) replay(receipt []byte) {
	replies, sameRequest := bytes.CutPrefix(receipt, []byte(ch.request))
	if ch.replayed = sameRequest && json.Unmarshal(replies, &ch.replies) == nil; !ch.replayed {
		w := ch.plans[0].Write
		ch.refusal = api.Errorf(api.IdempotencyConflict, "this idempotency key was used for a different request; use a new key for each new request").At(w.Record, w.Field)
	}
}

// keyFitsInRow reports whether the change needs no receipt. A write that expects a version can only ever become
// the next one, so that is where a retry finds it. Version 0 will not do, since a deletion brings it back.
func (ch *change) keyFitsInRow() bool {
	expected := ch.plans[0].Write.ExpectedVersion
	return len(ch.plans) == 1 && expected != nil && *expected > 0 && strings.HasPrefix(ch.key, api.SingleUseKeyPrefix)
}

// findRetries answers each overtaken change that was overtaken by itself. It returns the others, to be run again
// and refused.
func (c *call) findRetries(changes []*change) (again []*change) {
	var overtaken []*change
	var spans []etcdstore.Span
	for _, ch := range changes {
		if plan := &ch.plans[0]; ch.overtaken && ch.job.Err == nil {
			next := *plan.Write.ExpectedVersion + 1
			overtaken, spans = append(overtaken, ch), append(spans, etcdstore.Span{Record: ch.records[plan.Target.Record], Field: plan.Target.Field, From: next, To: next})
		}
	}
	if len(overtaken) == 0 {
		return nil
	}
	rows, err := c.rowsAt(spans)
	for i, ch := range overtaken {
		switch w := ch.plans[0].Write; {
		case err != nil:
			ch.job.Err = err
		case rows[i] != nil && rows[i].Request == ch.request:
			ch.replayed, ch.replies = true, []api.WriteReply{{Record: w.Record, Field: w.Field, Version: rows[i].Version, RecordVersion: rows[i].RecordVersion}}
		default:
			ch.inRow, again = false, append(again, ch)
		}
	}
	return again
}

// tokenFrom makes a lease token of a random seed and the claim's idempotency key. A receipt keeps only the seed, and
// the store only a hash of the key, so a retry gets its token back and a reader of etcd does not.
func tokenFrom(seed, key string) string {
	sum := sha256.Sum256([]byte(seed + key))
	return base32.StdEncoding.EncodeToString(sum[:20])
}
