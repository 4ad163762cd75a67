package httpapi

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kslate.dev/kslate/handler"
)

// narrowBody decodes the body of a route that has some keys in its path. The request's type also has those keys, and
// those of other ops. Once decoded, one that held a zero or null would look absent, so the decoder must not know them.
type narrowBody struct {
	narrowed reflect.Type               // a pointer to the request's struct, but for the tags of the strays
	strays   map[jsontext.Pointer]error // what to say of each
}

func newNarrowBody(op *handler.Operation, inPath, inBody []handler.Key) *narrowBody {
	fields, strays := slices.Collect(op.Request.Fields()), map[jsontext.Pointer]error{}
	for _, key := range handler.Keys(op.Request) {
		named := func(other handler.Key) bool { return other.Name == key.Name }
		if slices.ContainsFunc(inBody, named) {
			continue
		} else if len(key.Index) > 1 {
			panic(fmt.Sprintf("%s cannot leave out the embedded key %s", op.Name, key.Name))
		}
		fault := fmt.Errorf("%s does not take the key %q", op.Name, key.Name)
		if slices.ContainsFunc(inPath, named) {
			fault = fmt.Errorf("the key %q belongs in the path, not the body", key.Name)
		}
		fields[key.Index[0]].Tag, strays[jsontext.Pointer("/"+key.Name)] = `json:"-"`, fault
	}
	return &narrowBody{reflect.PointerTo(reflect.StructOf(fields)), strays}
}

// decode fills in a pointer to the request.
func (b *narrowBody) decode(text []byte, into any) error {
	err := handler.DecodeJSON(text, reflect.ValueOf(into).Convert(b.narrowed).Interface())
	if fault, ok := errors.AsType[*json.SemanticError](err); ok && b.strays[fault.JSONPointer] != nil {
		return b.strays[fault.JSONPointer]
	}
	return err
}
