package api

import (
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// JSON is a value as its writer sent it. kslate never turns one into Go numbers, so
// 9007199254740993 and 1.10 come back unchanged.
type JSON = jsontext.Value

// The encoder need not look for repeated keys: a Go value has none, and a JSON value is checked as it comes in.
var encoding = json.JoinOptions(jsontext.PreserveRawStrings(true), json.Deterministic(true), jsontext.AllowDuplicateNames(true))

// Marshal encodes a request or reply the way that every interface does.
func Marshal(v any) ([]byte, error) { return json.Marshal(v, encoding) }

// MarshalWrite is Marshal into a writer, with any further options.
func MarshalWrite(w io.Writer, v any, options ...json.Options) error {
	return json.MarshalWrite(w, v, append([]json.Options{encoding}, options...)...)
}
