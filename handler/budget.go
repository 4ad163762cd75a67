package handler

import (
	"cmp"

	"kslate.dev/kslate/api"
)

// LongValueBytes is the size from which a value is worth sending from where it is, with no parsing or copying.
const LongValueBytes = 16 << 10

// ReplySize is roughly what a reply takes as JSON, or zero if it is of a kind that is always small.
type ReplySize struct {
	Bytes        int
	InLongValues int // of those bytes
}

// budget is the room in a reply.
type budget struct {
	limit int
	spent ReplySize
}

// newBudget keeps a sixteenth back for the keys around the values.
func newBudget(limit int) budget {
	limit = cmp.Or(limit, api.MaxReplyBytes)
	return budget{limit: limit - limit/16}
}

func (b *budget) left() int { return b.limit - b.spent.Bytes }

// setAside spends the bytes whether they are there or not.
func (b *budget) setAside(bytes int) { b.spent.Bytes += bytes }

// take spends the bytes if they are there.
func (b *budget) take(bytes int) bool {
	if bytes > b.left() {
		return false
	}
	b.spent.Bytes += bytes
	return true
}

// show notes a value that the reply has made room for.
func (b *budget) show(value api.JSON) {
	if len(value) >= LongValueBytes {
		b.spent.InLongValues += len(value)
	}
}
