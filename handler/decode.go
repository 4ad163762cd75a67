package handler

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kslate.dev/kslate/api"
)

var (
	// A misspelt or repeated guard must not pass silently. Repeats are refused by default.
	strict  = json.RejectUnknownMembers(true)
	lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
)

// DecodeJSON reads a request body, which may be empty. A fault inside one step of a commit or batch is kept in
// that step. Any other is an *api.Error, joined to the decoder's own.
func DecodeJSON(body []byte, into any) error {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	if len(body) == 0 {
		return nil
	}
	err := json.Unmarshal(body, into, strict)
	_, isBatch := into.(*api.BatchRequest)
	_, isCommit := into.(*api.CommitRequest)
	// Only the slow way tells a step's wait_seconds of 0 from none.
	if err == nil && (!isBatch && !isCommit || !bytes.Contains(body, []byte(`"wait_seconds"`))) {
		return nil
	}
	switch request := into.(type) {
	case *api.BatchRequest:
		*request = api.BatchRequest{}
		request.Ops, err = decodeSteps(body, "ops", request)
	case *api.CommitRequest:
		*request = api.CommitRequest{}
		request.Writes, err = decodeSteps(body, "writes", request)
	}
	return errors.Join(orNil(describeFault(err)), err)
}

// decodeSteps is the slow way, which decodes each step by itself and the rest of the body into envelope.
func decodeSteps(body []byte, listKey string, envelope any) (api.Steps, error) {
	var list []jsontext.Value
	rest := body
	dec := jsontext.NewDecoder(bytes.NewBuffer(body), lenient)
	for open, err := dec.ReadToken(); err == nil && open.Kind() == '{' && list == nil && dec.PeekKind() == '"'; {
		name, _ := dec.ReadToken() // a fault shows in the next read
		if name.Kind() != '"' || name.String() != listKey || dec.PeekKind() != '[' {
			err = dec.SkipValue()
			continue
		}
		_, err = dec.ReadToken()
		start := dec.InputOffset()
		for list = []jsontext.Value{}; err == nil && dec.PeekKind() != ']'; {
			var step jsontext.Value
			if step, err = dec.ReadValue(); len(list) <= api.MaxBatchOps {
				list = append(list, step.Clone())
			}
		}
		if err != nil {
			return nil, err
		}
		rest = slices.Concat(body[:start], body[dec.InputOffset():])
	}
	steps := make(api.Steps, len(list))
	for i, raw := range list {
		steps[i] = decodeStep(raw)
	}
	return steps, json.Unmarshal(rest, envelope, strict)
}

func decodeStep(raw jsontext.Value) (step api.Step) {
	var sent struct {
		Op     api.Op   `json:"op"`
		Record string   `json:"record"`
		Field  string   `json:"field"`
		Wait   api.JSON `json:"wait_seconds"`
	}
	_ = json.Unmarshal(raw, &sent, lenient) // whatever can be saved lets the earlier checks run
	if err := json.Unmarshal(raw, &step, strict); err != nil {
		return api.Step{Write: api.Write{Op: sent.Op, Record: sent.Record, Field: sent.Field}, Malformed: describeFault(err)}
	}
	if sent.Wait != nil && step.Op != api.OpClaim {
		step.Malformed = api.Errorf(api.BadRequest, `only a claim takes the key "wait_seconds"`)
	}
	return step
}

// describeFault names the key at fault in the caller's terms, not Go's.
func describeFault(err error) *api.Error {
	if err == nil {
		return nil
	}
	if fault, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		switch {
		case errors.Is(fault, jsontext.ErrDuplicateName):
			return api.Errorf(api.BadRequest, "the key %.100q is repeated", pathOf(fault.JSONPointer))
		case strings.Contains(fault.Err.Error(), "max depth"):
			return api.Errorf(api.TooLarge, "the JSON is nested beyond the limit of %d levels of depth", api.MaxValueDepth)
		}
		return api.Errorf(api.BadRequest, "the body is not valid JSON: %.200v at byte %d", fault.Err, fault.ByteOffset)
	}
	fault, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return api.Errorf(api.BadRequest, "the body is not valid JSON: %.200v", err)
	case errors.Is(fault, json.ErrUnknownName):
		return api.Errorf(api.BadRequest, "unknown key %.100q; check its spelling", pathOf(fault.JSONPointer))
	case fault.JSONPointer == "":
		return api.Errorf(api.BadRequest, "a request must be a JSON object")
	}
	return api.Errorf(api.BadRequest, "%.100s must be %s", pathOf(fault.JSONPointer), Describe(fault.GoType))
}

func pathOf(pointer jsontext.Pointer) string {
	return strings.Join(slices.Collect(pointer.Tokens()), ".")
}

// Describe says what JSON a key of this type takes, as in "a whole number".
func Describe(t reflect.Type) string {
	if t == reflect.TypeFor[time.Time]() {
		return "an RFC 3339 time"
	}
	switch t.Kind() {
	case reflect.Pointer:
		return Describe(t.Elem())
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	case reflect.Slice:
		return fmt.Sprintf("a list, each item %s", Describe(t.Elem()))
	}
	return "an object"
}
