package httpapi

import (
	"math"
	"net/http"
	"strconv"
	"time"

	"kslate.dev/kslate/api"
	"kslate.dev/kslate/handler"
)

// writeTimeout is how long a client may take to accept a reply, or the next part of a stream.
const writeTimeout = 15 * time.Second

// Refuse sends an error with its status and headers.
func Refuse(w http.ResponseWriter, refusal *api.Error) {
	if refusal.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(refusal.RetryAfter.Seconds()))))
	}
	if refusal.Code == api.Unauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	Respond(w, refusal.Code.Info().Status, refusal)
}

var jsonContentType, noStore = []string{"application/json"}, []string{"no-store"}

// Respond sends a reply as JSON.
func Respond(w http.ResponseWriter, status int, reply any) {
	respond(w, status, reply, handler.ReplySize{})
}

func respond(w http.ResponseWriter, status int, reply any, likely handler.ReplySize) {
	buffer := getBuffer()
	defer putBuffer(buffer)
	copied := max(likely.Bytes-likely.InLongValues, 0)
	buffer.Grow(copied + copied/4) // the encoder wants a quarter to spare
	var gaps []gap
	var err error
	if likely.InLongValues == 0 {
		err = api.MarshalWrite(buffer, reply)
	} else {
		gaps, err = marshalWithGaps(buffer, reply)
	}
	if err != nil {
		Refuse(w, api.Errorf(api.Internal, "the reply cannot be encoded: %q", err.Error()))
		return
	}
	buffer.WriteByte('\n')
	header := w.Header()
	header["Content-Type"], header["Cache-Control"] = jsonContentType, noStore
	// The server works out a short one's length, unless it is flushed early.
	if length := filledLength(buffer.Bytes(), gaps); length > 1<<10 || status != http.StatusOK {
		header["Content-Length"] = []string{strconv.Itoa(length)}
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // unsupported only by test recorders
	w.WriteHeader(status)
	writeFilled(w, buffer.Bytes(), gaps)
}
