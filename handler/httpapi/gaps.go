package httpapi

import (
	"errors"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/handler"
)

// gap is a byte of a reply's JSON that stands in for a long value.
type gap struct {
	offset int
	value  api.JSON
}

// marshalWithGaps leaves the reply's long values out. The encoder would check and compact them, which was done when
// they were written; the store is trusted to have kept them so. The rest of the reply is encoded more slowly.
func marshalWithGaps(w io.Writer, reply any) (gaps []gap, _ error) {
	leaveOut := json.MarshalToFunc(func(enc *jsontext.Encoder, value *api.JSON) error {
		if len(*value) < handler.LongValueBytes {
			return errors.ErrUnsupported // which hands it back to the encoder
		}
		err := enc.WriteToken(jsontext.Int(0))
		gaps = append(gaps, gap{int(enc.OutputOffset()) - 1, *value})
		return err
	})
	err := api.MarshalWrite(w, reply, json.WithMarshalers(leaveOut))
	return gaps, err
}

// filledLength is how much writeFilled will write.
func filledLength(text []byte, gaps []gap) int {
	length := len(text)
	for _, gap := range gaps {
		length += len(gap.value) - 1
	}
	return length
}

// writeFilled writes the text with each value in its gap. If the caller has gone, there is no one to tell.
func writeFilled(w io.Writer, text []byte, gaps []gap) {
	from := 0
	for _, gap := range gaps {
		_, _ = w.Write(text[from:gap.offset])
		_, _ = w.Write(gap.value)
		from = gap.offset + 1
	}
	_, _ = w.Write(text[from:])
}
