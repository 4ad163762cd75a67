package etcdstore

import "slices"

const versionsPerPage = 32

func pageOf(version int64) int64 { return (version - 1) / versionsPerPage }

// Position says where one version of a field is in the log.
type Position struct {
	Version       int64
	RecordVersion int64
	Size          int // of the row: see Row.Size
	seq           int64
	row           *Row // if the record carries it
}

// page is the positions of up to versionsPerPage versions of a field, in the form in which they are stored: each
// number is the step from the one before, which is small. It never changes once built.
type page struct {
	steps []byte
	count int
	last  Position
}

// with is a copy of the page that ends in one more position.
func (p page) with(at Position) page {
	step := make(encoder, 0, 32)
	step.int(at.Version - p.last.Version)
	step.int(at.RecordVersion - p.last.RecordVersion)
	step.int(at.seq - p.last.seq)
	step.int(int64(at.Size))
	return page{steps: slices.Concat(p.steps, []byte(step)), count: p.count + 1, last: at}
}

// appendSpan adds those of the versions from and to, both included, that the page has.
func (p page) appendSpan(positions []Position, from, to int64) []Position {
	d, at := decoder{data: p.steps}, Position{}
	for range p.count {
		if at = d.positionAfter(at); from <= at.Version && at.Version <= to {
			positions = append(positions, at)
		}
	}
	return positions
}

func (p page) footprint() int { return 256 + cap(p.steps) }

func (p page) encode() []byte {
	e := newEncoder(2 + len(p.steps))
	e.page(p)
	return e
}

func decodePage(data []byte) (page, error) {
	d := newDecoder(data)
	p := d.page()
	if p.count == 0 || p.last.Version%versionsPerPage != 0 { // only a full page is stored by itself
		d.broken = true
	}
	return p, d.finish()
}

func (e *encoder) page(p page) {
	e.int(int64(p.count))
	*e = append(*e, p.steps...)
}

func (d *decoder) page() page {
	p := page{count: d.count()}
	rest := d.data
	for range p.count {
		p.last = d.positionAfter(p.last)
	}
	p.steps = append(p.steps, rest[:len(rest)-len(d.data)]...) // a copy, or it would pin all of the data
	return p
}

func (d *decoder) positionAfter(last Position) Position {
	return Position{Version: last.Version + d.int(), RecordVersion: last.RecordVersion + d.int(), seq: last.seq + d.int(), Size: int(d.int())}
}
