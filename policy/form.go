package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"kslate.dev/kslate/api"
)

// checkForm judges a write by itself, with no regard to the class, so that it can reveal nothing about one.
// It also compacts the write's JSON and parses its premises.
func (p *Plan) checkForm(anyRecord bool) *api.Error {
	if err := p.formFault(anyRecord); err != nil {
		return p.refuse(api.BadRequest, "%v", err)
	}
	if err := sizeFault(p.Write); err != nil {
		return p.refuse(api.TooLarge, "%v", err)
	}
	if err := p.parsePremises(); err != nil {
		return p.refuse(api.BadRequest, "%v", err)
	}
	return nil
}

func (p *Plan) formFault(anyRecord bool) error {
	w := p.Write
	if !slices.Contains(writeOps, w.Op) {
		return fmt.Errorf("op %.20q must be one of %v, or get in a batch", w.Op, writeOps)
	}
	if !anyRecord {
		if err := p.Target.Record.Validate(); err != nil {
			return err
		}
	}
	if err := api.ValidateName("field", w.Field); err != nil {
		return err
	}
	if key := strayKey(w); key != "" {
		return fmt.Errorf("%s does not take the key %q", w.Op, key)
	}
	if w.Invocation.Kind() == 'n' {
		w.Invocation = nil
	}
	switch {
	case w.Op == api.OpSet && w.Value == nil:
		return errors.New(`set needs the key "value"`)
	case w.Op == api.OpAppend && w.Entry == nil:
		return errors.New(`append needs the key "entry"`)
	case w.ExpectedVersion != nil && *w.ExpectedVersion < 0:
		return errors.New("expected_version cannot be negative")
	case w.WaitSeconds < 0:
		return errors.New("wait_seconds cannot be negative")
	case w.Invocation != nil && w.Invocation.Kind() != '{':
		return errors.New("invocation must be an object")
	case !utf8.ValidString(w.Evidence):
		return errors.New("evidence is not valid UTF-8")
	}
	return errors.Join(compact(&w.Value), compact(&w.Entry), compact(&w.Invocation))
}

var writeOps = []api.Op{api.OpSet, api.OpAppend, api.OpClaim, api.OpRenew, api.OpRelease}

// strayKey names a key that the write's op does not take. It follows the "ops" tags of api.Write.
func strayKey(w *api.Write) string {
	switch {
	case w.Value != nil && w.Op != api.OpSet:
		return "value"
	case w.Entry != nil && w.Op != api.OpAppend:
		return "entry"
	case w.ExpectedVersion != nil && Verb(w.Op) != api.VerbWrite:
		return "expected_version"
	case w.TTLSeconds != nil && w.Op != api.OpClaim && w.Op != api.OpRenew:
		return "ttl_seconds"
	case w.WaitSeconds != 0 && w.Op != api.OpClaim:
		return "wait_seconds"
	}
	return ""
}

// compact drops white space, and leaves strings and numbers as they were sent.
func compact(value *api.JSON) error {
	if kind := value.Kind(); kind != '{' && kind != '[' {
		return nil
	}
	return value.Compact()
}

func sizeFault(w *api.Write) error {
	for _, limit := range [...]struct {
		what      string
		size, max int
		unit      string
	}{
		{"value", len(w.Value), api.MaxValueBytes, "bytes (256 KiB)"},
		{"entry", len(w.Entry), api.MaxValueBytes, "bytes (256 KiB)"},
		{"evidence", len(w.Evidence), api.MaxEvidenceBytes, "bytes (16 KiB)"},
		{"invocation", len(w.Invocation), api.MaxInvocationBytes, "bytes (4 KiB)"},
		{"idempotency_key", len(w.IdempotencyKey), api.MaxIdempotencyKeyBytes, "bytes"},
		{"based_on", len(w.BasedOn), api.MaxPremises, "premises"},
	} {
		if limit.size > limit.max {
			return fmt.Errorf("%s is over the limit of %d %s", limit.what, limit.max, limit.unit)
		}
	}
	if tooDeep(w.Value) || tooDeep(w.Entry) || tooDeep(w.Invocation) {
		return fmt.Errorf("the JSON is over the limit of %d levels of depth", api.MaxValueDepth)
	}
	if limit := int64(api.MaxWait / time.Second); w.WaitSeconds > limit {
		return fmt.Errorf("wait_seconds is over the limit of %d (5 min)", limit)
	}
	return nil
}

func (p *Plan) parsePremises() error {
	if len(p.Write.BasedOn) == 0 {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(p.Write.BasedOn)) {
		ref, err := api.ParsePremise(key, p.Target.Record)
		if err != nil {
			return fmt.Errorf("based_on: %w", err)
		}
		version := p.Write.BasedOn[key]
		if version < 0 {
			return fmt.Errorf("based_on: the version of %s cannot be negative", key)
		}
		p.Premises = append(p.Premises, Premise{Key: key, Ref: ref, Version: version})
	}
	return nil
}
